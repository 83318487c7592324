"""Judge a release by its kernels, its packages and its rehearsal."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ....module_utils._node.kernels import fallback
from ....module_utils._node.release import post_install
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Finding
from ..plan.network import ring

# For each step of the rehearsal: what it is about, and what to do if vLLM refuses.
_STEPS = {
    "import": ("its own packages", "Check spark_vllm_version, and any packages that you add or override."),
    "arguments": ("the serve arguments", "Correct spark_vllm_args."),
    "tool parser": ("the tool call parser", "Correct spark_vllm_args."),
    "variables": ("the environment", "Correct spark_env."),
    "model": ("the model's configuration", "Check spark_model and spark_vllm_args, or choose another vLLM version."),
    "split": ("the split", "Set another parallel size in spark_vllm_args, or run replicas (spark_nodes_per_replica)."),
    "tokenizer": ("the model's tokenizer", "Check the model's files and the tokenizer options in spark_vllm_args."),
}
# These steps may read files, such as a chat template, that only a node with an API server needs to have.
_API_SERVER_STEPS = ("arguments", "tool parser", "tokenizer")


def _has_fallback(report: Json) -> bool:
    return any(warning.get("kind") == fallback.KIND for warning in report["warnings"])


def _alike(examined: Mapping[str, Json]) -> Iterator[Finding]:
    """Fail if only some nodes have the FP8 fallback: ranks with different FP8 kernels compute different results."""
    without = [name for name, found in examined.items() if not _has_fallback(found["kernels"])]
    if 0 < len(without) < len(examined):
        message = f"The CUTLASS FP8 fallback is on for this release, except on {', '.join(without)}."
        remedy = 'Set spark_fp8_fallback to "yes", or run check.yml with all nodes up and then site.yml.'
        yield Finding("drift", "fail", message, remedy)


def kernel_findings(name: str, report: Json) -> Iterator[Finding]:
    driver = report.get("forward_driver", {})
    # An image's driver also fails where the node's is newer, so report that only if it explains a problem.
    if "error" in driver and any(problem["kind"] in ("ptx_too_new", "cudart") for problem in report["problems"]):
        message = f"CUDA forward compatibility does not work in this image ({driver['error']})."
        yield Finding("kernels", "warn", message, "The image was judged by the node's driver. Update DGX OS.", name)
    avoidable = all(problem.get("avoidable") for problem in report["problems"])
    for problem in report["problems"]:
        remedy = problem["remedy"] + " With spark_fp8_fallback: auto, vLLM does without these kernels." * avoidable
        yield Finding("kernels", "fail", problem["message"], remedy, name)
    for warning in report["warnings"]:
        yield Finding("kernels", "warn", warning["message"], warning["remedy"], name)
    if not report["problems"] and not _has_fallback(report):
        message = f"None of {report['libraries']} CUDA libraries lacks code that this GPU needs."
        if "cuda" in driver:
            message += f" The image runs on its own CUDA {driver['cuda']} driver, by forward compatibility."
        yield Finding("kernels", "ok", message, node=name)


def rehearsal_findings(name: str, results: Sequence[Json], serves: bool = True) -> Iterator[Finding]:
    for result in results:
        step, verdict, text = result["step"], result["verdict"], result["text"]
        if verdict == "refused" and not serves and step in _API_SERVER_STEPS:
            message = f'This Ray worker could not repeat the check of {_STEPS[step][0]}: "{text}"'
            yield Finding("rehearsal", "warn", message, "The verdict of the node that leads it counts.", name)
        elif verdict == "refused":
            subject, remedy = _STEPS[step]
            verb = "cannot import" if step == "import" else "refuses"
            yield Finding("rehearsal", "fail", f'The release\'s vLLM {verb} {subject}: "{text}"', remedy, name)
        elif verdict == "unknown":
            remedy = "Unless a plugin reads it, such a variable has no effect: remove it from spark_env."
            yield Finding("rehearsal", "warn", f"The release's vLLM does not know {text}.", remedy, name)
        elif verdict == "unchecked":
            subject = _STEPS[step][0] if step in _STEPS and step != "import" else "the deployment"
            message = f"It could not be checked whether the release's vLLM accepts {subject}: {text}"
            yield Finding("rehearsal", "warn", message, "What was not rehearsed shows only at the start.", name)
    if results and all(result["verdict"] == "accepted" for result in results):
        message = "The release's vLLM accepts the arguments, the environment, the model and its tokenizer."
        yield Finding("rehearsal", "ok", message, node=name)


def findings(
    examined: Mapping[str, Json], env: Mapping[str, str], ray_workers: Collection[str] = ()
) -> Iterator[Finding]:
    for name, found in examined.items():
        yield from kernel_findings(name, found["kernels"])
        yield from rehearsal_findings(name, found.get("rehearsal", ()), name not in ray_workers)
        for patch in (found.get("amended") or {}).get("patches", ()):
            yield Finding("release", "warn" if patch["left_out"] else "ok", post_install.describe(patch), node=name)
        if ring.routes_by_subnet(env):
            yield from ring.nccl_findings(found["nccl"])
        for message in found["differences"][:10]:
            yield Finding("drift", "fail", message, "Run site.yml again, which rebuilds the release.", name)
    yield from _alike(examined)
    if len({found["lock_sha256"] for found in examined.values()}) > 1:
        locks = ", ".join(f"{name} {found['lock_sha256'][:8]}" for name, found in examined.items())
        yield Finding("drift", "fail", f"The nodes hold different locks: {locks}.", "Run site.yml again.")
