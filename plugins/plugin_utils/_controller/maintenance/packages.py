"""Check the nodes' simulated updates, and show them in one table."""

import functools
import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ....module_utils._node.base.lockfile import numbers
from ....module_utils._node.host import grub
from ....module_utils._node.schema.deployments import Toolchain
from ....module_utils._node.schema.hardware import FLASHING_PACKAGE
from ....module_utils._node.schema.update_records import NO_GRUB, Simulation
from ..config.findings import Finding, Status
from . import boot_kernels

Simulations = Mapping[str, Simulation]
_KERNEL = re.compile(r"linux-image-(?:unsigned-)?(\d.*)")
_DRIVER = re.compile(r"nvidia-driver-(\d+(?:-server)?)-open")
_NEEDS_REBOOT = re.compile(r"linux-(image|modules|firmware).*|(lib)?nvidia-(?!container).*")  # take effect at a boot
_NVCC = re.compile(r"cuda-nvcc-(\d+)-(\d+)")
_ALIKE = re.compile(r"nvidia-driver-.*|cuda-toolkit(-[\d-]+)?|dgx-release|python3")
_SYSTEM_SOURCE_HOST = re.compile(r"(.*\.)?(ubuntu|nvidia)\.com")
_HOLD = "Hold it with `apt-mark hold` on every node, or wait until NVIDIA's archive has both."


@functools.cache
def _harmful() -> list[dict[str, str]]:
    return list(tomllib.loads(Path(__file__).with_name("harmful_packages.toml").read_text())["package"])


def _after(found: Simulation) -> dict[str, str]:
    staying = {name: version for name, version in found["installed"].items() if name not in found["removes"]}
    return staying | found["installs"]


def _kernels(packages: Iterable[str]) -> set[str]:
    return {found[1] for found in map(_KERNEL.fullmatch, packages) if found}


def _booting(found: Simulation) -> dict[str, str]:
    """Return the kernels that boot after the update, the next one first, each with the GRUB default that selects it."""
    loader = found.get("grub", NO_GRUB)
    kernels = (grub.generated_kernels(loader["menu"]) - _kernels(found["removes"])) | _kernels(_after(found))
    # Every kernel package runs update-grub, and an unfinished installation may include a kernel package.
    is_rewritten = bool(_kernels([*found["installs"], *found["removes"]])) or found["is_unfinished"]
    return grub.booting(loader, kernels, is_rewritten)


def _missing_module(kernel: str, packages: Collection[str]) -> str | None:
    """Return the package that a kernel would need for the driver among `packages`; None if it needs none."""
    series = [driver[1] for driver in map(_DRIVER.fullmatch, packages) if driver]
    modules = [f"linux-modules-nvidia-{each}-open-{kernel}" for each in series]
    has_one = any(package in modules or package.startswith("nvidia-dkms") for package in packages)
    return modules[0] if modules and not has_one else None


def way_back(found: Simulation, running: str) -> str | None:
    """Return a fallback kernel that has an NVIDIA module after the update, preferring the running kernel."""
    after = _after(found)
    others = _kernels(after) - {next(iter(_booting(found)), None)}
    usable = grub.in_menu_order(NO_GRUB, [kernel for kernel in others if not _missing_module(kernel, after)])
    return running if running in usable else next(iter(usable), None)


def new_toolchain(found: Simulation) -> Toolchain:
    """Return the new minor versions of Python and CUDA that the update brings, which need new releases."""
    new = Toolchain()
    before, after = (numbers(each.get("python3", ""))[:2] for each in (found["installed"], _after(found)))
    if before != after:
        new["python"] = ".".join(map(str, after))
    added = map(_NVCC.fullmatch, found["installs"].keys() - found["installed"].keys())
    if compilers := [".".join(nvcc.groups()) for nvcc in added if nvcc]:
        new["nvcc"] = max(compilers, key=numbers)
    return new


def needs_reboot(found: Simulation) -> bool:
    reloads = any(map(_NEEDS_REBOOT.fullmatch, [*found["installs"], *found["removes"]]))
    return reloads or bool(found["firmware"]) or "python" in new_toolchain(found)  # our daemons still run the old one


def has_work(found: Simulation) -> bool:
    return bool(found["installs"] or found["removes"] or found["is_unfinished"] or found["firmware"])


def _sources(name: str, found: Simulation) -> Iterator[Finding]:
    """Yield a failure for each apt source that is unusable. Only a third-party source's failure can be waived."""
    for address, reason in found.get("failed_sources", {}).items():
        check = "system_sources" if _SYSTEM_SOURCE_HOST.fullmatch(urlsplit(address).hostname or "") else "sources"
        message = f"apt cannot use the source {address}, so its updates are left out: {reason.rstrip('.')}."
        yield Finding(check, "fail", message, "Mend it, or try again later.", name)


def _boots(name: str, found: Simulation, running: str) -> Iterator[Finding]:
    """Check the kernels that boot after the update."""
    after, options = _after(found), found.get("grub", NO_GRUB)["options"]
    for kernel, pin in _booting(found).items():
        if kernel not in _kernels(after):
            message = f"GRUB boots {kernel or 'an entry'}, which is no kernel from a package and cannot be checked."
            yield Finding("kernel", "warn", message, "See yourself that it has a module for the driver.", name)
        elif module := _missing_module(kernel, after):
            message = f"The kernel {kernel} would boot without its NVIDIA module, {module}."
            remedy = boot_kernels.unpin_advice(pin) if boot_kernels.is_pinned(pin) else _HOLD
            yield Finding("kernel", "fail", message, remedy, name)
        for fault in boot_kernels.known_faults(kernel, options, after):
            status: Status = "warn" if kernel == running else "fail"  # a fault that is there already stops no update
            yield Finding("host", status, f"{fault.describe(kernel)} It boots after the update.", fault.remedy, name)


def _way_back(name: str, found: Simulation, running: str) -> Iterator[Finding]:
    """Check that the update keeps the running kernel and its NVIDIA module, as a fallback."""
    loses_module = _missing_module(running, _after(found)) and not _missing_module(running, found["installed"])
    if running in _kernels(found["removes"]):
        message = f"The update would remove the running kernel {running}, which is the way back."
        yield Finding("kernel", "fail", message, "Hold it with `apt-mark hold`.", name)
    elif loses_module and running in _kernels(found["installed"]) - _booting(found).keys():
        message = f"The running kernel {running} is kept, but loses its NVIDIA module and would boot without a GPU."
        other = way_back(found, running)
        remedy = f"The way back is {other}." if other else "No earlier kernel is left that could serve."
        yield Finding("kernel", "warn", message, remedy, name)


def _packages(name: str, found: Simulation) -> Iterator[Finding]:
    if not any(map(_DRIVER.fullmatch, _after(found))):
        for package in filter(_DRIVER.fullmatch, found["removes"]):
            yield Finding("kernel", "fail", f"The update would remove the GPU's driver, {package}.", _HOLD, name)
    for package in sorted(found["installs"].keys() - found["installed"].keys()):
        for entry in (entry for entry in _harmful() if re.fullmatch(entry["name"], package)):
            message = f"The update would install {package}, and {entry['why']}."
            yield Finding("packages", "fail", message, "Find what asks for it, and hold or remove that.", name)


def _differences(simulations: Simulations) -> Iterator[Finding]:
    ends = {name: _after(found) for name, found in simulations.items()}
    subjects = {"the kernel": {name: next(iter(_booting(found)), None) for name, found in simulations.items()}}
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
    """Yield the failures that block the update, and the warnings. `kernels` has each node's running kernel."""
    for name, found in simulations.items():
        yield from _sources(name, found)
        yield from _boots(name, found, kernels[name])
        yield from _way_back(name, found, kernels[name])
        yield from _packages(name, found)
    yield from _differences(simulations)


def _changes(found: Simulation) -> Iterator[tuple[str, str]]:
    for package, version in found["installs"].items():
        yield package, f"{found['installed'].get(package, 'new')} -> {version}"
    yield from ((package, "removed") for package in found["removes"])
    yield from ((package, f"kept back at {found['installed'].get(package)}") for package in found["held_back"])
    yield from (("firmware", text) for text in found["firmware"])
    if FLASHING_PACKAGE in found["installs"]:
        yield "firmware", "the ConnectX-7 is flashed if it is behind; that cannot be undone"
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
