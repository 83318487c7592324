"""Decide where the GPU probe may run, and judge its measurements."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from ....module_utils._node.base.store import human
from ....module_utils._node.diagnostics.gpu_probe import MEMORY_NEEDED, PARTS
from ....module_utils._node.schema import paths
from ....module_utils._node.schema.facts import Facts, is_in_use
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Finding, Status
from .gpu_clock import STUCK_MHZ, is_capped_at

Verdict = tuple[Status, str, str]

_PORT = 29502  # beside the engine's own rendezvous port
_TOLERANCE = 0.01  # rounding a result to bf16 costs up to 0.004
_ONE_HALF, _BOTH_HALVES = 13.9, 20.5  # GB/s that owners report for a pair
_HEALTHY_SHARE = 0.75

_OTHER_RELEASE = "Choose a release that `gb10 kernels` passes. If this one does, reboot the node and check again."
_WORDS = {
    "device": ("Starting CUDA", "Check that nvidia-smi works and that the release has a CUDA build of torch."),
    "nccl": ("The NCCL all-reduce", "Start with the fabric and drift findings, and the earliest error on any node."),
    "bf16": ("The bf16 matrix product", _OTHER_RELEASE),
    "fp8": ("The FP8 matrix product", f"Do not serve FP8 models with it. {_OTHER_RELEASE}"),
    "cutlass_fp8": (
        "vLLM's CUTLASS FP8 product",
        'Choose another release, or set spark_fp8_fallback to "yes", which adds to VLLM_DISABLED_KERNELS.',
    ),
    "triton_compile": (
        "The Triton kernel",
        "Run site.yml, which installs gcc and Python's headers. If ptxas does not know sm_121a, set TRITON_PTXAS_PATH "
        "in spark_env to the system's ptxas.",
    ),
    "clock": ("Reading the clock under load", "Check that `nvidia-smi --query-gpu=clocks.sm --format=csv` works."),
}


def _deployment(name: str, facts: Mapping[str, Facts]) -> Json:
    found = facts[name]["state"]["deployment"] if name in facts else None
    return found if found and found.get("units") else {}


def _replica(name: str, facts: Mapping[str, Facts]) -> list[str]:
    """Return the nodes of a node's replica if all of them answer and agree on it. Otherwise return only that node."""
    own = _deployment(name, facts)
    nodes = own.get("nodes", [])
    agreed = all(_deployment(node, facts).get(key) == own[key] for node in nodes for key in ("nodes", "engine"))
    return list(nodes) if agreed and name in nodes else [name]


def _obstacle(name: str, facts: Mapping[str, Facts]) -> tuple[str, str] | None:
    if not _deployment(name, facts):
        return "nothing is deployed on this node", "Run site.yml first."
    for node in _replica(name, facts):
        available = facts[node]["host"]["memory_available"]
        if is_in_use(facts[node]) and available < MEMORY_NEEDED:
            why = f"a model is serving, and {node} has {human(available)} of the {human(MEMORY_NEEDED)} that it needs"
            return why, "Check again while the model is stopped."
    return None


def _request(name: str, facts: Mapping[str, Facts]) -> Json:
    nodes, deployment = _replica(name, facts), _deployment(name, facts)
    taken = {urlsplit(deployment["engine"]).port, urlsplit(f"//{deployment.get('ray_head') or ''}").port}
    return {
        "rank": nodes.index(name),
        "world": len(nodes),
        "address": urlsplit(deployment["engine"]).hostname if len(nodes) > 1 else "127.0.0.1",
        "port": next(port for port in range(_PORT, _PORT + 3) if port not in taken),
        "serving": is_in_use(facts[name]),
    }


def requests(facts: Mapping[str, Facts]) -> dict[str, Json | None]:
    """Return each node's probe request. If one node of a replica must not run it, all of them get None."""
    return {name: None if _obstacle(name, facts) else _request(name, facts) for name in facts}


def _clock(found: Json, limit: int | None) -> Verdict:
    if found["mhz"] is None:
        return "unknown", f"nvidia-smi gave no clock under load: {found['detail']}.", _WORDS["clock"][1]
    if is_capped_at(found["mhz"], limit):
        return "ok", f"The GPU runs at {found['mhz']} MHz under load, and you have capped it at {limit}.", ""
    if found["mhz"] <= STUCK_MHZ:
        remedy = "Unless you capped the clock yourself, shut down and unplug the power supply for some minutes."
        return "fail", f"The GPU stays at {found['mhz']} MHz under load, the sign of a stuck power state.", remedy
    return "ok", f"The GPU runs at {found['mhz']} MHz under load.", ""


def judge(part: str, found: Json, clock_limit: int | None = None) -> Verdict:
    """Judge the measurement of one part of the probe."""
    title, remedy = _WORDS[part]
    if found["state"] == "no_gpu":
        return "fail", f"torch sees no GPU ({found['detail']}).", remedy
    if found["state"] == "skipped":
        return "skipped", f"{title} was not run: {found['detail']}.", "Only FP8 models can use it; try one to be sure."
    if found["state"] != "done":
        return "fail", f"{title} {found['state']}: {found['detail'].rstrip('. ')}.", remedy
    if part == "device":
        return "ok", f"torch {found['torch']} sees {found['name']}, capability {found['capability']}.", ""
    if part == "clock":
        return _clock(found, clock_limit)
    if "error" in found:
        if found["error"] is None:
            return "fail", f"{title} is wrong: it holds NaN or infinity.", remedy
        error = f"off by {found['error']:.2%} of the largest value, and {_TOLERANCE:.0%} is allowed"
        right = found["error"] <= _TOLERANCE
        return ("ok", f"{title} is right: {error}.", "") if right else ("fail", f"{title} is wrong: {error}.", remedy)
    if not found["correct"]:
        return "fail", f"{title} gave a wrong result.", remedy
    if part == "triton_compile":
        if not found["compiled"]:
            return "unknown", f"{title} ran, but nothing was compiled.", "Remove TRITON_ variables from spark_env."
        return "ok", f"{title} compiled from an empty cache and is right.", ""
    libraries = " and ".join(found["libraries"]) or "no shared library"
    return "ok", f"{title} is right, with NCCL {found['version'] or 'of unknown version'} from {libraries}.", ""


def _link(name: str, found: Json, facts: Mapping[str, Facts]) -> Verdict:
    nodes, deployment = _replica(name, facts), _deployment(name, facts)
    env = next(iter(deployment["units"].values()))["env"] | deployment.get("owners_env", {})
    over = " and ".join(found["transports"]) or "a transport that NCCL's log does not name"
    text = f"The all-reduce across {len(nodes)} nodes moves {found['gb_per_s']:.1f} GB/s over {over}"
    if not found["transports"]:
        return "unknown", f"{text}.", "Set NCCL_DEBUG=INFO in spark_env and read the engine's journal."
    if "Socket" in found["transports"]:
        remedy = "Check that /sys/class/infiniband lists the devices and spark_env leaves NCCL_IB_ variables alone."
        if env.get("NCCL_IB_DISABLE") == "1":
            return "warn", f"{text}: the deployment uses TCP, not RoCE.", f"{remedy} Then run site.yml."
        return "fail", f"{text}: NCCL fell back to TCP without a word.", remedy
    healthy = _BOTH_HALVES if len(nodes) == 2 and "," in env.get("NCCL_IB_HCA", "") else _ONE_HALF
    text += f"; a healthy pair reaches about {healthy}."
    if found["gb_per_s"] >= healthy * _HEALTHY_SHARE:
        return "ok", text, ""
    if any(is_in_use(facts[node]) for node in nodes):
        return "warn", text, "A busy model shares the link: check again while it is idle."
    return "warn", text, "Measure each half's RDMA bandwidth. After a cable was plugged in, reboot both its nodes."


def _collective(name: str, found: Json, facts: Mapping[str, Facts]) -> Iterator[Verdict]:
    if len(found["libraries"]) > 1:
        yield "warn", "One process maps several NCCL libraries.", "Remove LD_PRELOAD from spark_env and run site.yml."
    deployment = _deployment(name, facts)
    if len(_replica(name, facts)) > 1:
        yield _link(name, found, facts)
    elif len(deployment["nodes"]) > 1:
        why = f"not all of {', '.join(deployment['nodes'])} answer and have the same deployment"
        yield "unknown", f"The all-reduce ran on this node alone: {why}.", "Bring all nodes up and run site.yml."


def _has_gpu(result: Json | None) -> bool:
    return bool(result and result.get("parts", {}).get("device", {}).get("state") == "done")


def _only_cutlass_fails(result: Json | None) -> bool:
    """Tell whether CUTLASS FP8 is the only broken kernel. The clock, the link and lack of memory do not count."""
    parts = (result or {}).get("parts", {})
    sound = ("device", "bf16", "fp8", "triton_compile")
    if not all(part in parts and judge(part, parts[part])[0] == "ok" for part in sound) or "cutlass_fp8" not in parts:
        return False
    found = parts["cutlass_fp8"]
    starved = "out of memory" in found.get("detail", "").lower()
    return judge("cutlass_fp8", found)[0] == "fail" and not starved


def needing_fallback(facts: Mapping[str, Facts], results: Mapping[str, Json]) -> list[str]:
    """Return the releases in which the probe has found only CUTLASS FP8 broken, now or earlier, on any node."""
    found = {_deployment(name, facts)["release"] for name in facts if _only_cutlass_fails(results.get(name))}
    for node in facts.values():
        for release_id, receipt in node["state"]["releases"].items():
            if ((receipt.get("amended") or {}).get("fp8_fallback") or {}).get("reason") == "probe":
                found.add(release_id)
    return sorted(found)


def _verdicts(name: str, facts: Mapping[str, Facts], results: Mapping[str, Json], automatic: bool) -> Iterator[Verdict]:
    if obstacle := _obstacle(name, facts):
        yield "skipped", f"The GPU probe was not run: {obstacle[0]}.", obstacle[1]
        return
    result = results.get(name) or {}
    parts = result.get("parts", {})
    absent = [node for node in _replica(name, facts) if not _has_gpu(results.get(node))]
    for part in (part for part in PARTS if part in parts):
        if part == "nccl" and absent and parts[part]["state"] != "done":
            yield "unknown", f"The all-reduce could not run without {', '.join(absent)}.", "Repair that first."
            continue
        status, message, remedy = judge(part, parts[part], facts[name]["host"].get("clock_limit"))
        if part == "cutlass_fp8" and automatic and _only_cutlass_fails(result):
            remedy = "Run site.yml, which now rebuilds this release with the CUTLASS FP8 fallback on every node."
        yield status, message, remedy
        if part == "nccl" and parts[part]["state"] == "done":
            yield from _collective(name, parts[part], facts)
    missing = [part for part in PARTS if part not in parts]
    if missing and (not parts or _has_gpu(result)):
        what = f"The GPU probe gave no result{' for ' + ', '.join(missing) if parts else ''}."
        remedy = f"Check again. If the release in {paths.RELEASES} is damaged, site.yml repairs it."
        yield "unknown", f"{what} {result.get('error', '')}".strip(), remedy


def findings(facts: Mapping[str, Facts], results: Mapping[str, Json], automatic: bool = True) -> list[Finding]:
    """Judge what `collect` returned on each node. If `automatic`, site.yml can apply the FP8 fallback."""
    return [
        Finding("gpu_probe", *verdict, node=name)
        for name in facts
        for verdict in _verdicts(name, facts, results, automatic)
    ]
