"""Adjust the kernel check's findings for a release that has the CUTLASS FP8 fallback."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..base.store import read_json
from .library import Library
from .verdict import Finding

NOTE = "vllm/gb10-fp8-fallback.json"  # in site-packages, if the release has the fallback
KIND = "fp8_fallback"
_REASONS = {
    "kernels": "its CUTLASS FP8 kernels do not load on this GPU",
    "probe": "its CUTLASS FP8 product failed the GPU probe",
    "setting": "spark_fp8_fallback asks for it",
}


def _reason(libraries: Sequence[Library]) -> str | None:
    sites = {lib.path.removesuffix(lib.name) for lib in libraries if lib.package == "vllm"}
    notes = (read_json(Path(site, NOTE)) for site in sorted(sites))
    return next((_REASONS.get(str(note.get("reason"))) for note in notes if note), None)


def adjust_findings(findings: Sequence[Finding], libraries: Sequence[Library]) -> Iterator[Finding]:
    """Yield the findings. If the fallback is on, one warning replaces the problems that it avoids."""
    reason = _reason(libraries)
    yield from (finding for finding in findings if not (reason and finding.avoidable))
    if reason:
        avoided = [finding for finding in findings if finding.avoidable]
        affects = sorted({feature for finding in avoided for feature in finding.affects})
        message = f"The CUTLASS FP8 fallback is on for this release, since {reason}."
        remedy = "FP8 models use other kernels, which may be slower."
        if set(affects) - {"FP8"}:
            remedy += " Models that need CUTLASS's other kernels, such as FP4, need another release."
        message = " ".join([message, *(finding.message for finding in avoided)])
        yield Finding(False, KIND, [lib for finding in avoided for lib in finding.libraries], message, remedy, affects)
