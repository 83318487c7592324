"""Decide which GPU code a driver loads on which GPU. These are pure functions, with no file access."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..base.errors import NodeError

Version = tuple[int, int]
CUBIN, PTX, LTO = "cubin", "ptx", "lto"
EXACT, COMPATIBLE, JIT, MISSING = "exact", "compatible", "jit", "missing"
FITS = (EXACT, COMPATIBLE, JIT, MISSING)  # best first


class Target(NamedTuple):
    """What one entry of a fatbin was built for: sm_120f is `Target("cubin", 120, "f")`."""

    kind: str
    arch: int
    suffix: str = ""
    isa: Version = (0, 0)  # for PTX only

    @property
    def name(self) -> str:
        prefix = {CUBIN: "sm", PTX: "compute", LTO: "lto"}[self.kind]
        return f"{prefix}_{self.arch}{self.suffix}"


def parse_version(text: str, what: str) -> Version:
    if not (found := re.fullmatch(r"([1-9][0-9]?)\.([0-9])", text)):
        raise NodeError(f"The {what} is {text!r}. Give it as major.minor, such as 12.1 or 13.0.")
    return int(found[1]), int(found[2])


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def newest_isa(driver: Version) -> Version:
    """Return the newest PTX ISA that a driver of this CUDA version compiles. CUDA 12.6 brought no new ISA."""
    major, minor = driver
    return major - 4, (minor - 1 if major == 12 and minor >= 6 else minor)


def driver_for(isa: Version) -> Version:
    """Return the oldest CUDA version whose driver compiles this PTX ISA."""
    major, minor = isa
    return major + 4, (minor + 1 if major == 8 and minor >= 6 else minor)


def suits(target: Target, capability: Version) -> bool:
    """Tell whether the GPU could run this code, given a driver that is new enough."""
    built = divmod(target.arch, 10)
    if target.kind == LTO:  # input for a linker; the driver does not load it
        return False
    if target.suffix == "a":
        return built == capability
    if target.kind == PTX and not target.suffix:
        return built <= capability
    return built[0] == capability[0] and built <= capability


def fit(target: Target, capability: Version, driver: Version) -> str:
    """Return how one target runs: `exact`, `compatible`, `jit` or `missing`."""
    if not suits(target, capability):
        return MISSING
    if target.kind == PTX:
        return JIT if target.isa <= newest_isa(driver) else MISSING
    return EXACT if divmod(target.arch, 10) == capability else COMPATIBLE


def best_fit(targets: Iterable[Target], capability: Version, driver: Version) -> str:
    """Return the best fit among a fatbin's targets, since the driver needs only one of them."""
    return min((fit(target, capability, driver) for target in targets), key=FITS.index, default=MISSING)


def is_locked_to_earlier_gpu(target: Target, capability: Version) -> bool:
    """Tell whether the code is locked to an earlier GPU of this family, as sm_120a is on 12.1."""
    built = divmod(target.arch, 10)
    return target.suffix == "a" and built[0] == capability[0] and built < capability
