"""Tell from ELF and fatbin headers whether software runs on a GPU. Needs neither CUDA nor a GPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.errors import NodeError
from . import fallback, sources
from .library import Platform
from .rules import parse_version
from .verdict import Judge

MACHINES = ("aarch64", "x86_64")


def inspect(
    paths: Sequence[Path],
    capability: str = "12.1",
    driver_cuda: str = "13.0",
    machine: str = "aarch64",
    cuda_home: Path | None = None,
) -> dict[str, Any]:
    """Check venvs, folders, libraries and wheels. Bad arguments raise NodeError; a bad file is listed as a problem."""
    if machine not in MACHINES:
        raise NodeError(f"The processor is {machine!r}. Give one of {', '.join(MACHINES)}.")
    gpu, driver = parse_version(capability, "capability"), parse_version(driver_cuda, "driver's CUDA version")
    platform = Platform(gpu, driver, machine, cuda_home)
    # Each folder or wheel is judged by itself, and single libraries are judged together.
    groups = [[path] for path in paths if sources.is_collection(path)]
    groups.append([path for path in paths if not sources.is_collection(path)])
    inputs = [
        sorted((lib for path in group for lib in sources.libraries(path, platform)), key=lambda lib: lib.path)
        for group in groups
    ]
    libraries = [library for found in inputs for library in found]
    if not libraries:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        raise NodeError(f"There is no shared library in {where}. Give a venv, folder, library or wheel that has one.")
    findings = [
        finding
        for found in inputs
        for finding in fallback.adjust_findings(list(Judge(found, libraries, platform).findings()), found)
    ]
    named = {
        library.path for finding in findings if finding.kind in ("processor", "cudart") for library in finding.libraries
    }
    return {
        "ok": not any(finding.fatal for finding in findings),
        "capability": capability,
        "driver_cuda": driver_cuda,
        "machine": machine,
        "problems": [finding.report() for finding in findings if finding.fatal],
        "warnings": [finding.report() for finding in findings if not finding.fatal],
        "scanned": len(libraries),
        "libraries": [lib.report() for lib in libraries if lib.targets or lib.error or lib.path in named],
    }
