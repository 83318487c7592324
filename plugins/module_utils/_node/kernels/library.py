"""Read which GPU code one library holds, and how much of it runs on a given machine."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import elf, fatbin, features, rules
from .binary import Binary, Unreadable
from .rules import Target, Version

MAX_TARGETS = 512
MAX_NAMED = 64  # fatbins in a library whose symbols are read


@dataclass(frozen=True)
class Platform:
    capability: Version
    driver: Version
    machine: str
    cuda_home: Path | None = None


@dataclass
class Gap:
    """Fatbins that were meant for this GPU and do not run, all for one reason."""

    count: int = 0
    targets: set[Target] = field(default_factory=set)
    affects: set[str] = field(default_factory=set)
    cutlass_fp8: int = 0
    special: int = 0  # fatbins that an unquantized model never calls


@dataclass
class Library:
    path: str  # where the owner finds it
    name: str  # from its top-level package on, such as vllm/_C.abi3.so
    error: str = ""
    machine: str = ""
    needs: tuple[str, ...] = ()
    targets: Counter[Target] = field(default_factory=Counter)
    fits: Counter[str] = field(default_factory=Counter)
    locked: Gap = field(default_factory=Gap)
    too_new: Gap = field(default_factory=Gap)
    # Fatbins by their number of plain targets: all of them, and those with nothing that suits the GPU.
    widths: Counter[int] = field(default_factory=Counter)
    foreign_widths: Counter[int] = field(default_factory=Counter)

    @property
    def package(self) -> str:
        return self.name.partition("/")[0] if "/" in self.name else ""

    @property
    def file(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def lacks_general_kernels(self) -> bool:
        """Tell whether this GPU lacks most general fatbins: those built for the most GPUs, which every model needs."""
        width = max(self.widths, default=0)
        return 2 * self.foreign_widths[width] > self.widths[width]

    @property
    def status(self) -> str:
        if self.error:
            return "unreadable"
        if not self.fits:
            return "no_gpu_code"
        if self.locked.count or self.too_new.count or self.lacks_general_kernels:
            return rules.MISSING
        return max((fit for fit in rules.FITS[:-1] if self.fits[fit]), key=self.fits.__getitem__)

    def counts(self, kind: str) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for target in sorted(self.targets):
            if target.kind == kind:
                counts[target.name] += self.targets[target]
        return dict(counts)

    def report(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "name": self.name,
            "status": self.status,
            "error": self.error,
            "machine": self.machine,
            "needs": list(self.needs),
            "fatbins": {fit: self.fits[fit] for fit in rules.FITS},
            "sass": self.counts(rules.CUBIN),
            "ptx": self.counts(rules.PTX),
            "ptx_isa": [rules.dotted(isa) for isa in sorted({t.isa for t in self.targets if t.kind == rules.PTX})],
        }


def read(binary: Binary, path: str, name: str, platform: Platform) -> Library:
    header = elf.parse(binary)
    library = Library(path, name, machine=header.machine, needs=header.needs)
    for entries in fatbin.fatbins(binary, header.fatbins) if header.fatbins else ():
        library.targets.update(entry.target for entry in entries)
        if len(library.targets) > MAX_TARGETS:
            raise Unreadable(f"it names more than {MAX_TARGETS} GPU targets")
        if loadable := [entry for entry in entries if entry.target.kind != rules.LTO]:
            _add_fatbin(library, binary, loadable, platform)
    return library


def _add_fatbin(library: Library, binary: Binary, entries: list[fatbin.Entry], platform: Platform) -> None:
    targets = {entry.target for entry in entries}
    fit = rules.best_fit(targets, platform.capability, platform.driver)
    width = len({target.arch for target in targets if not target.suffix})
    library.fits[fit] += 1
    library.widths[width] += 1
    if fit != rules.MISSING:
        return
    if suited := [target for target in targets if rules.suits(target, platform.capability)]:
        gap, evidence = library.too_new, {min(suited, key=lambda target: target.isa)}
    else:
        library.foreign_widths[width] += 1
        gap, evidence = (
            library.locked,
            {target for target in targets if rules.is_locked_to_earlier_gpu(target, platform.capability)},
        )
    if evidence:
        gap.count += 1
        gap.targets |= evidence
        if gap.count <= MAX_NAMED:
            entry = min(entries, key=lambda entry: (entry.target.kind != rules.CUBIN, -entry.target.arch))
            symbols = features.symbols_of(binary, entry)
            gap.affects |= features.of_symbols(symbols)
            gap.cutlass_fp8 += features.is_cutlass_fp8(symbols)
            gap.special += features.is_special(symbols)
