"""Turn what the libraries hold into problems, which stop an activation, and warnings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from . import features, rules
from .library import Gap, Library, Platform
from .rules import dotted

_ENGINE = re.compile(r"(vllm|torch|torchvision|torchaudio)/|(.*/)?lib(nccl|torch_cuda)\.so")
# Libraries that have no substitute. vLLM picks among its others, such as FlashMLA, by GPU.
_CORE = re.compile(r"(.*/)?(lib(torch_cuda|nccl)\.so|(_C|_moe_C)(_stable_libtorch)?\.|_vllm_fa2_C\.)")
_EXTENSION = re.compile(r"\.(abi3|cpython-[^.]+)\.so$")
_CUDART = re.compile(r"libcudart(?:[-.][0-9a-f]{8})?\.so\.(\d{1,3})")
_CUDA_VARIANT = re.compile(r"(?<![a-z])cu(?:da)?_?(1\d)")


class Finding(NamedTuple):
    fatal: bool
    kind: str
    libraries: Sequence[Library]
    message: str
    remedy: str
    affects: Sequence[str] = ()
    avoidable: bool = False  # by the CUTLASS FP8 fallback

    def report(self) -> dict[str, Any]:
        texts = {"kind": self.kind, "message": self.message, "remedy": self.remedy}
        found = {**texts, "affects": list(self.affects), "libraries": [library.path for library in self.libraries]}
        return {**found, "avoidable": True} if self.avoidable else found


def _names(libraries: Sequence[Library]) -> str:
    more = f" and {len(libraries) - 3} more" if len(libraries) > 3 else ""
    return ", ".join(library.name for library in libraries[:3]) + more


class Judge:
    """Judges one input. `supplied` is every library of every input, since wheels are installed together."""

    def __init__(self, libraries: Sequence[Library], supplied: Sequence[Library], platform: Platform) -> None:
        self.libraries, self.platform = libraries, platform
        self.native = [library for library in libraries if library.machine == platform.machine]
        self.files = {library.file for library in supplied if library.machine == platform.machine}
        self.has_engine = any(_ENGINE.match(library.name) for library in libraries)
        self.gpu = f"capability {dotted(platform.capability)}"

    def findings(self) -> Iterator[Finding]:
        yield from self._unreadable()
        yield from self._processors()
        yield from self._cpu_builds()
        yield from self._runtimes()
        nothing_runs = all(set(library.fits) <= {rules.MISSING} for library in self.native)
        for library in self.native:
            yield from self._kernels(library, nothing_runs)

    def _is_required(self, library: Library) -> bool:
        """Tell whether a library has to work.

        If the input has the engine, only the engine's libraries do; otherwise all do. A build for another CUDA major
        version never does, if the same library is also there for the driver's version.
        """
        if variant := _CUDA_VARIANT.search(library.name):
            twin = library.name.replace(variant[0], variant[0][:-2] + str(self.platform.driver[0]))
            if twin != library.name and any(other.name == twin for other in self.native):
                return False
        return bool(_ENGINE.match(library.name)) or not self.has_engine

    def _unreadable(self) -> Iterator[Finding]:
        for library in self.libraries:
            if library.error:
                message = f"{library.path} is unreadable: {library.error}."
                yield Finding(True, "unreadable", [library], message, "Download or install it again.")

    def _processors(self) -> Iterator[Finding]:
        """Report libraries built for another processor. A package may ship some beside native code or Python."""
        served = {library.package for library in self.native}
        twins = {library.file.partition(".")[0] for library in self.native}
        groups: dict[tuple[bool, str], list[Library]] = defaultdict(list)
        for library in self.libraries:
            if library.machine in ("", "cuda", self.platform.machine):
                continue
            essential = bool(_CORE.match(library.name) or _EXTENSION.search(library.name))
            if library.package in served:
                fatal = self._is_required(library) and library.file.partition(".")[0] not in twins
                fatal = fatal and (essential or bool(library.fits) or self.has_engine)
            else:
                fatal = self._is_required(library) or (essential and library.name.count("/") <= 1)
            groups[fatal, library.machine].append(library)
        for (fatal, machine), group in groups.items():
            message = f"Built for {machine}, so not loadable on {self.platform.machine}: {_names(group)}."
            yield Finding(fatal, "processor", group, message, f"Install the {self.platform.machine} build.")

    def _cpu_builds(self) -> Iterator[Finding]:
        torch = [library for library in self.native if library.package == "torch"]
        cuda = [library for library in self.libraries if library.file == "libtorch_cuda.so"]
        if torch and not any(library.fits or library.error for library in cuda):
            message = "torch is a CPU-only build: it has no libtorch_cuda.so with GPU code, so no model uses the GPU."
            remedy = f"Install a torch built for CUDA {self.platform.driver[0]}, or a vLLM release that depends on one."
            yield Finding(True, "cpu_torch", torch, message, remedy)
        vllm = [library for library in self.native if library.package == "vllm"]
        if vllm and not any(library.fits for library in vllm):
            message = "vLLM's own libraries hold no GPU code, so this build serves from the CPU."
            yield Finding(False, "cpu_vllm", vllm, message, "Install a CUDA build of vLLM to use the GPU.")

    def _runtimes(self) -> Iterator[Finding]:
        groups: dict[tuple[bool, str, int], list[Library]] = defaultdict(list)
        for library in self.native:
            for need in library.needs:
                if found := _CUDART.match(need):
                    groups[self._is_required(library), need, int(found[1])].append(library)
        major = self.platform.driver[0]
        for (fatal, need, wanted), group in groups.items():
            remedy = f"Use a release built for CUDA {major}."
            if wanted > major:
                why = f"which a CUDA {dotted(self.platform.driver)} driver cannot run"
            elif need in self.files or self._toolkit_has(need, wanted):
                continue
            elif home := self.platform.cuda_home:
                why = f"which is neither among these files nor in {home}"
                remedy = f"Install the CUDA {major} runtime." if wanted == major else remedy
            else:
                why = f"which is neither among these files nor part of CUDA {major}"
            message = f"Importing {_names(group)} fails for want of {need}, {why}."
            yield Finding(fatal, "cudart", group, message, remedy)

    def _toolkit_has(self, need: str, major: int) -> bool:
        """Tell whether the CUDA toolkit has a library. Without `cuda_home`, assume the driver's major version."""
        if (home := self.platform.cuda_home) is None:
            return major == self.platform.driver[0]
        return any(file.exists() for lib in ("lib64", "lib", "targets/*/lib") for file in home.glob(f"{lib}/{need}"))

    def _avoidable(self, library: Library) -> bool:
        """Tell whether the FP8 fallback avoids a library's missing kernels.

        vLLM can do without CUTLASS's kernels, which its build locks to one GPU together, but not without others.
        """
        missing, locked = library.fits[rules.MISSING], library.locked
        lacks_more = library.lacks_general_kernels and (missing > locked.count or missing == library.fits.total())
        if library.package != "vllm" or locked.special < locked.count or (lacks_more and _CORE.match(library.name)):
            return False
        return any(other.locked.cutlass_fp8 for other in self.native if other.package == "vllm")

    def _kernels(self, library: Library, nothing_runs: bool) -> Iterator[Finding]:
        matters = self._is_required(library)
        arch = "{}{}".format(*self.platform.capability)
        rebuild = f"Use a release built for sm_{arch} or its family (sm_{arch[:-1]}0f), or build it from source."
        if (gap := library.too_new).count:
            isa = max(target.isa for target in gap.targets)
            driver, needed = dotted(self.platform.driver), dotted(rules.driver_for(isa))
            newest = dotted(rules.newest_isa(self.platform.driver))
            why = f"run on {self.gpu} only as PTX ISA {dotted(isa)}; a CUDA {driver} driver stops at {newest}"
            remedy = f"Use a release built with CUDA {driver}, or a driver for CUDA {needed} or newer."
            yield _gap_finding(matters, "ptx_too_new", library, gap, why, remedy)
        if library.locked.count:
            built = ", ".join(sorted({target.name for target in library.locked.targets}))
            why = f"are built for {built}, which does not load on {self.gpu}, and hold nothing else that does"
            finding = _gap_finding(matters, "arch_locked", library, library.locked, why, rebuild)
            yield finding._replace(avoidable=self._avoidable(library))
        elif library.lacks_general_kernels and matters and (nothing_runs or _CORE.match(library.name)):
            built = ", ".join(dict.fromkeys(target.name for target in sorted(library.targets)))
            gap = Gap(library.fits[rules.MISSING])
            yield _gap_finding(
                True, "no_kernels", library, gap, f"hold nothing for {self.gpu} (built for {built})", rebuild
            )


def _gap_finding(fatal: bool, kind: str, library: Library, gap: Gap, why: str, remedy: str) -> Finding:
    affects = sorted(gap.affects | features.of_file(library.name))
    message = f"{library.name}: {gap.count} of {library.fits.total()} kernel groups {why}."
    if affects:
        message += f" Affected: {', '.join(affects)}."
    return Finding(fatal, kind, [library], message, remedy, affects)
