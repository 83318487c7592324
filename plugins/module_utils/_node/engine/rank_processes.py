"""The processes of this node's ranks, and when the watchdog last stopped them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..base.store import read_json, read_text
from ..schema import paths
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..schema.unit_names import slice_of


@dataclass(frozen=True)
class Process:
    pid: int
    unit: str
    name: str
    state: str
    ticks: int  # of processor time
    faults: int  # pages of fresh memory that it has touched


def _process(folder: Path, unit: str) -> Process | None:
    if not (stat := read_text(folder / "stat")):
        return None
    name, _, rest = stat.partition("(")[2].rpartition(") ")
    fields = rest.split()
    return Process(int(folder.name), unit, name, fields[0], int(fields[11]) + int(fields[12]), int(fields[7]))


def processes(slot: Slot, units: Collection[str]) -> list[Process]:
    found, marks = [], {u: (f"/system.slice/{slot.unit(u)}.service", f"/{slice_of(slot.unit(u))}/") for u in units}
    for path in Path("/proc").glob("[0-9]*"):
        groups = read_text(path / "cgroup") or ""
        unit = next((unit for unit in units if any(mark in groups for mark in marks[unit])), None)
        if unit and (process := _process(path, unit)):
            found.append(process)
    return found


def threads(process: Process) -> list[Process]:
    folders = Path("/proc", str(process.pid), "task").glob("*")
    return [thread for folder in folders if (thread := _process(folder, process.unit))]


def last_stop(slot: Slot) -> Json:
    """Return the watchdog's last stop: its `time`, whether the ranks are still `parked`, and whether it is `final`."""
    return read_json(slot.in_own_folder(paths.PARKED)) or {"time": 0, "parked": False, "final": False}
