"""The names of each model's units and files on a node.

Each model has a slot. A cluster's only model has the first, whose units and files have plain names. Any other slot is
named after its model, and that name is a suffix: vllm-serve-embed.service, deployment-embed.json. Records and
requests always use the plain names of the units.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import paths
from .json_values import digest
from .unit_names import BY_NAME


@dataclass(frozen=True)
class Slot:
    name: str  # empty for the first

    @property
    def suffix(self) -> str:
        return f"-{self.name}" if self.name else ""

    @property
    def options(self) -> list[str]:
        """The arguments that make gb10-node work for this slot."""
        return [f"--slot={self.name}"] if self.name else []

    @property
    def ray_temp(self) -> Path:
        """The folder of Ray's sessions. Its name is short, since a socket's path has only 107 bytes."""
        return paths.RAY_TEMP / digest(self.name)[:8] if self.name else paths.RAY_TEMP

    def unit(self, name: str) -> str:
        """Return systemd's name for one of our units. One that all models share keeps its name."""
        return name + self.suffix if name in BY_NAME and BY_NAME[name].per_model else name

    def units(self, names: Iterable[str]) -> list[str]:
        return list(map(self.unit, names))

    def own(self, path: Path) -> Path:
        """Return this slot's version of a path of the first slot."""
        return path.with_stem(path.stem + self.suffix)

    def in_own_folder(self, path: Path) -> Path:
        """Return a path with this slot's suffix on its folder, and not on its file name."""
        return self.own(path.parent) / path.name


FIRST = Slot("")


def slot_name_for(model: str) -> str:
    """Return the slot name for a model. Dots are replaced, since systemd reads what follows a dot as a unit type."""
    return model.replace(".", "_")


def port(first: int, number: int) -> int:
    """Return the port of the model with this number, where the first slot's is `first`."""
    return first + 10 * number
