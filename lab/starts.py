"""The clusters that tests start from. `saved` is the folder in which a test run keeps its copies of installed ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import host
from .owner import Owner
from .situations.mishaps import await_serving

# Each copy's inventory lies in another folder. Without this, the nodes would take one in a folder that they had seen
# early in the making of the original for an outdated one, and a test's result would depend on its lab's name.
_FORGET_CONTROLLERS = """
import sys
sys.path.insert(0, "/opt/gb10/bin/gb10-node")
from gb10_node.base import store
from gb10_node.schema import paths
record = store.read_json(paths.INVENTORIES)
record["changes"]["seen"] = {}
store.write_json(paths.INVENTORIES, record, 0o600)
"""


@dataclass(frozen=True)
class Bare:
    """Nodes as they are unboxed."""

    nodes: int = 2
    topology: str | None = None
    engine: str = "fake"

    def bring_up(self, owner: Owner, saved: Path) -> None:
        owner.lab.up(self.nodes, self.topology, self.engine)


@dataclass(frozen=True)
class Made:
    """What `make` turns `base` into. It is made anew each time."""

    base: Start
    make: Callable[[Owner], object]

    def bring_up(self, owner: Owner, saved: Path) -> None:
        self.base.bring_up(owner, saved)
        self.make(owner)


@dataclass(frozen=True)
class Copied:
    """A serving cluster that is made once in a test run. Each test boots a copy of its disks."""

    name: str
    original: Made

    def bring_up(self, owner: Owner, saved: Path) -> None:
        copy = saved / self.name
        with host.locked(saved / f"{self.name}.lock"):
            if not copy.exists():
                self.original.bring_up(owner, saved)
                for node in owner.lab.nodes:
                    owner.lab.exec(node, "python3", "-", stdin=_FORGET_CONTROLLERS)
                owner.lab.save(copy)
        owner.lab.restore(copy)
        await_serving(owner)


Start = Bare | Made | Copied


def installing(**variables: object) -> Callable[[Owner], None]:
    """Return a `make` that sets these variables and runs site.yml."""

    def make(owner: Owner) -> None:
        owner.set(**variables)
        owner.play()

    return make


def _stage(owner: Owner) -> None:
    owner.play("upgrade.yml", "-e", "spark_vllm_version=0.32.0 spark_stage_only=true")


PAIR = Copied("pair", Made(Bare(), installing()))
STAGED_PAIR = Copied("staged-pair", Made(PAIR, _stage))  # it serves 0.31.0, and has 0.32.0 installed beside it
REAL_PAIR = Made(Bare(engine="real"), installing())
