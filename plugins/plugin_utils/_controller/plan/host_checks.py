"""Check that each machine is suitable: platform, GPU, driver, CUDA and memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from ....module_utils._node.base.lockfile import numbers
from ....module_utils._node.base.memory_holders import shortage
from ....module_utils._node.schema.facts import Facts, Host, is_in_use
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Finding
from ..config.settings import Settings, SharedSettings

CAPABILITY = "12.1"
_CUDA = (13, 0)


def cuda_version(host: Host) -> str:
    return ".".join(map(str, numbers(host["nvcc"] or "")[:2])) or "none"


def _needs_cuda(settings: Settings) -> bool:
    return any(view.runtime == "venv" for view in settings.models)


def _machine(settings: Settings, name: str, host: Host) -> Iterator[Finding]:
    def fail(check: str, message: str, remedy: str) -> Finding:
        return Finding(check, "fail", message, remedy, name)

    if host["arch"] != "aarch64":
        yield fail("platform", f"It is an {host['arch']} machine, and a Spark is aarch64.", "Check its ansible_host.")
    if not host["debian_like"] or numbers(host["python"]) < (3, 11):
        message = f"It runs {host['os']} with Python {host['python']}; Ubuntu or Debian with 3.11 or newer is needed."
        yield fail("system", message, "Install DGX OS 7.")
    if host["foreign_user"]:
        remedy = "Rename that account (`usermod --login`, `groupmod --new-name`)."
        yield fail("system", "It already has an account named gb10, the name that the services run under.", remedy)
    gpu = host["gpu"]
    if gpu is None:
        remedy = "If the driver was just updated, reboot; else install the driver that matches the kernel."
        yield fail("gpu", f"nvidia-smi finds no GPU: {host['gpu_error']}.", remedy)
    elif gpu["capability"] != CAPABILITY:
        message = f"Its GPU is {gpu['name']} with compute capability {gpu['capability']}; a GB10 has {CAPABILITY}."
        yield fail("gpu", message, "Check its ansible_host.")
    if gpu and numbers(gpu["driver"]) < (580,):
        yield fail("driver", f"Its driver is {gpu['driver']}, and CUDA 13 needs 580 or newer.", "Update DGX OS.")
    if _needs_cuda(settings) and numbers(host["nvcc"] or "") < _CUDA:  # an image brings its own
        found = f"CUDA {host['nvcc']}" if host["nvcc"] else "no bin/nvcc"
        message = f"{settings.cuda_home} has {found}; NCCL and vLLM's run-time kernels are compiled with CUDA 13."
        yield fail("cuda", message, "Install cuda-toolkit-13-0, or set spark_cuda_home.")


def _groups(facts: Mapping[str, Facts], key: Callable[[Host], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, node in facts.items():
        groups[key(node["host"])].append(name)
    return groups


def machines(settings: Settings, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    facts = {name: node for name, node in facts.items() if name not in settings.lent}
    for name, node in facts.items():
        yield from _machine(settings, name, node["host"])
    for same in _groups(facts, lambda host: host["boot_id"]).values():
        if len(same) > 1:
            yield Finding("system", "fail", f"{' and '.join(same)} are the same machine.", "Check their ansible_host.")
    with_cuda = {name: node for name, node in facts.items() if node["host"]["nvcc"] and _needs_cuda(settings)}
    for check, what, groups in (
        ("system", "Python", _groups(facts, lambda host: f"{host['python']} ({host['arch']})")),
        ("cuda", "CUDA", _groups(with_cuda, cuda_version)),
    ):
        if len(groups) > 1:
            found = "; ".join(f"{value} on {', '.join(names)}" for value, names in groups.items())
            yield Finding(check, "fail", f"The nodes differ in {what}: {found}.", "Bring them to the same DGX OS.")


def service(name: str, node: Facts, fraction: float) -> Iterator[Finding]:
    for path in node["state"]["foreign_units"]:
        yield Finding(
            "units", "fail", f"{path} exists and is not ours.", "Disable that unit and rename the file.", name
        )
    total, available = node["host"]["memory_total"], node["host"]["memory_available"]
    if not is_in_use(node) and available < fraction * total:
        message, remedy = shortage(fraction, total, available, node["host"]["memory_holders"])
        yield Finding("memory", "fail", message, remedy, name)


def gpu_target(settings: SharedSettings, host: Host) -> Json:
    """Return the GPU capability and the CUDA installation that a release has to run on, on this node."""
    gpu = host["gpu"]
    return {
        "capability": gpu["capability"] if gpu else CAPABILITY,
        "driver_cuda": (gpu and gpu["cuda"]) or "13.0",
        "cuda_home": settings.cuda_home,
    }
