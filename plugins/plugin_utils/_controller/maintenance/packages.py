"""Judge the nodes' simulated updates, and show them in one table."""

import functools
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from ....module_utils._node.base.lockfile import numbers
from ....module_utils._node.schema.deployments import Toolchain
from ....module_utils._node.schema.update_records import Simulation
from ..config.findings import Finding

Simulations = Mapping[str, Simulation]
_KERNEL = re.compile(r"linux-image-(?:unsigned-)?(\d.*)")
_DRIVER = re.compile(r"nvidia-driver-(\d+(?:-server)?)-open")
_RELOADED = re.compile(r"linux-(image|modules|firmware).*|(lib)?nvidia-(?!container).*")  # take effect at a boot
_NVCC = re.compile(r"cuda-nvcc-(\d+)-(\d+)")
_ALIKE = re.compile(r"nvidia-driver-.*|cuda-toolkit(-[\d-]+)?|dgx-release|python3")


@functools.cache
def _harmful() -> list[dict[str, str]]:
    return list(tomllib.loads(Path(__file__).with_name("harmful_packages.toml").read_text())["package"])


def _after(found: Simulation) -> dict[str, str]:
    staying = {name: version for name, version in found["installed"].items() if name not in found["removes"]}
    return staying | found["installs"]


def _newest_kernel(packages: Mapping[str, str]) -> str | None:
    """Return the kernel that GRUB boots by default."""
    kernels = [found[1] for found in map(_KERNEL.fullmatch, packages) if found]
    return max(kernels, key=lambda kernel: [int(number) for number in re.findall(r"\d+", kernel)], default=None)


def new_toolchain(found: Simulation) -> Toolchain:
    """Return the other minor versions of Python and CUDA that the update brings, and that need new releases."""
    new = Toolchain()
    before, after = (numbers(each.get("python3", ""))[:2] for each in (found["installed"], _after(found)))
    if before != after:
        new["python"] = ".".join(map(str, after))
    added = map(_NVCC.fullmatch, found["installs"].keys() - found["installed"].keys())
    if compilers := [".".join(nvcc.groups()) for nvcc in added if nvcc]:
        new["nvcc"] = max(compilers, key=numbers)
    return new


def needs_reboot(found: Simulation) -> bool:
    reloads = any(map(_RELOADED.fullmatch, [*found["installs"], *found["removes"]]))
    return reloads or bool(found["firmware"]) or "python" in new_toolchain(found)  # our daemons still run the old one


def has_work(found: Simulation) -> bool:
    return bool(found["installs"] or found["removes"] or found["is_unfinished"] or found["firmware"])


def _of_node(name: str, found: Simulation, running: str) -> Iterator[Finding]:
    after, hold = _after(found), "Hold it with `apt-mark hold` on every node, or wait until NVIDIA's archive has both."
    kernel = _newest_kernel(after)
    series = [driver[1] for driver in map(_DRIVER.fullmatch, after) if driver]
    modules = [f"linux-modules-nvidia-{each}-open-{kernel}" for each in series]
    builds_its_own = any(package.startswith("nvidia-dkms") for package in after)
    if kernel and modules and not after.keys() & modules and not builds_its_own:
        message = f"The kernel {kernel} would boot without its NVIDIA module, {modules[0]}."
        yield Finding("kernel", "fail", message, hold, name)
    if any((removed := _KERNEL.fullmatch(package)) and removed[1] == running for package in found["removes"]):
        message = f"The update would remove the running kernel {running}, which is the way back."
        yield Finding("kernel", "fail", message, "Hold it with `apt-mark hold`.", name)
    if dropped := [package for package in found["removes"] if _DRIVER.fullmatch(package) and not series]:
        yield Finding("kernel", "fail", f"The update would remove the GPU's driver, {dropped[0]}.", hold, name)
    for package in sorted(found["installs"].keys() - found["installed"].keys()):
        for entry in (entry for entry in _harmful() if re.fullmatch(entry["name"], package)):
            message = f"The update would install {package}, and {entry['why']}."
            yield Finding("packages", "fail", message, "Find what asks for it, and hold or remove that.", name)


def _differences(simulations: Simulations) -> Iterator[Finding]:
    ends = {name: _after(found) for name, found in simulations.items()}
    subjects = {"the kernel": {name: _newest_kernel(after) for name, after in ends.items()}}
    for package in sorted({package for after in ends.values() for package in after if _ALIKE.fullmatch(package)}):
        versions = {name: after.get(package) for name, after in ends.items()}
        # An owner may have a further toolkit on one node.
        subjects[package] = {name: found for name, found in versions.items() if found or _DRIVER.fullmatch(package)}
    for subject, versions in subjects.items():
        if len({*versions.values()}) > 1:
            found = ", ".join(f"{version or 'none'} on {name}" for name, version in versions.items())
            message = f"The nodes would differ in {subject}: {found}."
            yield Finding("drift", "fail", message, "Give all the same sources, holds and pins.")


def findings(simulations: Simulations, kernels: Mapping[str, str]) -> Iterator[Finding]:
    """Yield what forbids the update. `kernels` has the one that each node runs."""
    for name, found in simulations.items():
        yield from _of_node(name, found, kernels[name])
    yield from _differences(simulations)


def _changes(found: Simulation) -> Iterator[tuple[str, str]]:
    for package, version in found["installs"].items():
        yield package, f"{found['installed'].get(package, 'new')} -> {version}"
    yield from ((package, "removed") for package in found["removes"])
    yield from ((package, f"kept back at {found['installed'].get(package)}") for package in found["held_back"])
    yield from (("firmware", text) for text in found["firmware"])
    if found["is_unfinished"]:
        yield "dpkg", "finishes an earlier installation"


def table(simulations: Simulations) -> str:
    """List each change once, with the nodes that get it."""
    nodes = defaultdict(list)
    for name, found in simulations.items():
        for change in _changes(found):
            nodes[change].append(name)
    if not nodes:
        return "There are no updates."
    rows = [("PACKAGE", "CHANGE", "NODES"), *((*change, ", ".join(nodes[change])) for change in sorted(nodes))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
