"""The unit files of Ray and vLLM on this node, and which of them are ours."""

from collections.abc import Sequence
from pathlib import Path

from ..schema import paths, slots
from ..schema.unit_names import UNITS
from .store import fault, read_text
from .stored_files import HEADER


def unit_file(unit: str) -> Path:
    return paths.UNITS / f"{slots.unit(unit)}.service"


def ours(units: Sequence[str]) -> list[str]:
    """Return those of the units that we wrote. An owner's own unit may have the same name."""
    signs = (str(paths.RUNTIME), HEADER.decode())  # a file that was cut short may have only the second
    texts = {unit: read_text(unit_file(unit)) or "" for unit in units}
    return [unit for unit in units if any(sign in texts[unit] for sign in signs) or fault(unit_file(unit))]


def foreign_units() -> list[str]:
    return [str(unit_file(unit)) for unit in UNITS if unit_file(unit).exists() and not ours([unit])]
