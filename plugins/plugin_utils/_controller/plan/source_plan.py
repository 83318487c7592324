"""Plan a release's source builds, and derive their ids from their inputs."""

from collections.abc import Iterator

from ....module_utils._node.base import lockfile
from ....module_utils._node.schema.facts import Host
from ....module_utils._node.schema.json_values import Json, digest
from ..config.findings import Finding
from ..config.settings import ModelSettings, SharedSettings
from .host_checks import cuda_version

_UPSTREAM = {"triton": "https://github.com/triton-lang/triton.git", "vllm": "https://github.com/vllm-project/vllm.git"}
_ENV = {"triton": {}, "vllm": {"TORCH_CUDA_ARCH_LIST": "12.1a", "VLLM_TARGET_DEVICE": "cuda"}}


def _wanted(settings: SharedSettings) -> dict[str, Json]:
    given = {"triton": settings.triton_source, "vllm": settings.vllm_source}
    return {name: source for name, source in given.items() if source}


def builds(settings: SharedSettings, host: Host) -> list[Json]:
    """Return what the head has to build. Neither the other packages nor the number of jobs is in a build's `id`.

    The owner's variables are part of the `id`, but reach the job separately, with the download credentials.
    """
    planned = []
    for name, given in _wanted(settings).items():
        inputs = {
            "repo": given.get("repo", _UPSTREAM[name]),
            "ref": given["ref"],
            "torch": given.get("torch"),
            "packages": given.get("packages", []),
            "env": {**_ENV[name], **given.get("env", {})},
        }
        key = digest([inputs, cuda_version(host), host["arch"], host["python"]])
        how = {"cuda_home": settings.cuda_home, "jobs": settings.source_jobs}
        planned.append({"name": name, "id": f"{name}-{key}", **inputs, **how, "env": _ENV[name]})
    return planned


def findings(settings: ModelSettings) -> Iterator[Finding]:
    overridden = {lockfile.name_of(line) for line in settings.package_overrides}
    for name in _wanted(settings):
        variable = f"spark_{name}_source"
        if settings.runtime == "container":
            message = f"{variable} is set, and a container's packages come from its image."
            yield Finding("release", "fail", message, "Remove it, or set spark_runtime: venv.")
            continue
        if settings.vllm_lock:
            message = f"{variable} and spark_vllm_lock are both set, and a new build cannot have the lock's hash."
            yield Finding("release", "fail", message, "Remove one.")
        for package in sorted(overridden & ({"vllm", "torch"} if name == "vllm" else {name})):
            message = f"spark_package_overrides names {package}, which {variable} decides."
            hint = f"Set torch in {variable} instead." if package == "torch" else "Remove one."
            yield Finding("release", "fail", message, hint)
