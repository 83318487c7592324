"""Which model the code on a node is working for, and the names of that model's units and files.

Each model has a slot. A cluster's only model has the first, whose units and files have plain names. Any other slot is
called after its model, and that is added to the names: vllm-serve-embed.service, deployment-embed.json. A process works
in one slot at a time, as it has one current folder. Records and requests always use the plain names of the units.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from . import paths
from .json_values import digest

FIRST = ""
_OWN_UNITS = ("ray-head", "ray-worker", "vllm-serve", "gb10-watchdog")
_of_process = FIRST
_of_block: ContextVar[str | None] = ContextVar("slot", default=None)


def selected() -> str:
    slot = _of_block.get()
    return _of_process if slot is None else slot


def select(slot: str) -> None:
    """Make this process work in a slot, on all of its threads."""
    global _of_process
    _of_process = slot


@contextlib.contextmanager
def using(slot: str) -> Iterator[None]:
    """Make this thread work in a slot for the length of a block."""
    token = _of_block.set(slot)
    try:
        yield
    finally:
        _of_block.reset(token)


def called_after(model: str) -> str:
    """Return the slot for a model's name. systemd would take what follows a dot for a unit's type."""
    return model.replace(".", "_")


def suffix() -> str:
    return f"-{selected()}" if selected() else ""


def unit(name: str) -> str:
    """Return systemd's name for one of our units."""
    return name + suffix() if name in _OWN_UNITS else name


def own(path: Path) -> Path:
    """Return this slot's file or folder in the place of the first slot's."""
    return path.with_stem(path.stem + suffix())


def in_own_folder(path: Path) -> Path:
    return own(path.parent) / path.name


def ray_temp() -> Path:
    """Return the folder of this slot's Ray sessions. Its name is short, since a socket's path has only 107 bytes."""
    return paths.RAY_TEMP / digest(selected())[:8] if selected() else paths.RAY_TEMP


def port(first: int, number: int) -> int:
    """Return the port of the model with this number, where the first slot's is `first`."""
    return first + 10 * number


def options() -> list[str]:
    """Return the arguments that make gb10-node work in this slot."""
    return [f"--slot={selected()}"] if selected() else []
