"""The unit files of Ray and vLLM on this node, and which of them are ours."""

from collections.abc import Sequence
from pathlib import Path

from ..schema import paths
from ..schema.slots import Slot
from ..schema.unit_names import UNITS
from .store import fault, read_text
from .stored_files import HEADER


def unit_file(unit: str) -> Path:
    return paths.UNITS / f"{unit}.service"


def ours(slot: Slot, units: Sequence[str]) -> list[str]:
    """Return those of the units that we wrote. An owner's own unit may have the same name."""
    signs = (str(paths.RUNTIME), HEADER.decode())  # a truncated file may have only the header
    files = {unit: unit_file(slot.unit(unit)) for unit in units}
    return [
        unit for unit in units if fault(files[unit]) or any(sign in (read_text(files[unit]) or "") for sign in signs)
    ]


def foreign_units(slot: Slot) -> list[str]:
    """Return the unit files that have the names of a slot's units, but that we did not write."""
    files = {unit: unit_file(slot.unit(unit)) for unit in UNITS}
    return [str(file) for unit, file in files.items() if file.exists() and not ours(slot, [unit])]


def enabled_at(unit: str) -> float | None:
    """Return when a unit was enabled, or None if it is not. It starts no process."""
    try:
        return (paths.UNITS / f"multi-user.target.wants/{unit}.service").lstat().st_mtime
    except FileNotFoundError:
        return None
