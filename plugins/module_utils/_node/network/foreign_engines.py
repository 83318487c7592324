"""Find vLLM and Ray processes that are not ours, also in containers. A fabric change would kill their cluster."""

import re
from collections.abc import Collection
from pathlib import Path

from ..base import models
from ..base.store import read_text
from ..schema.slots import Slot
from ..schema.unit_names import UNITS

_NAME = re.compile(r"VLLM::|(raylet|gcs_server)$")
_COMMAND = re.compile(r"(\S*python\S* (-\S+ )*)?(\S*/)?(vllm serve|vllm\.entrypoints\.\S+|ray start)( |$)")


def _our_units(slot: Slot, foreign_units: Collection[str]) -> list[str]:
    return [unit for unit in map(slot.unit, UNITS) if not any(f"{unit}.service" in path for path in foreign_units)]


def running(foreign_units: Collection[str] = (), proc: Path = Path("/proc")) -> list[str]:
    """Return the name and process id of each foreign engine, but not its arguments, which may hold a key."""
    ours = models.from_all(lambda slot: _our_units(slot, foreign_units))
    inside = re.compile(rf"/system\.slice/({'|'.join([*ours, 'gb10-[^/]*'])})\.service|/gb10-[^/]+\.slice/")
    found = []
    for folder in sorted(proc.glob("[0-9]*"), key=lambda folder: int(folder.name)):
        command = (read_text(folder / "cmdline") or "").replace("\0", " ")  # a zombie has none
        name, started = (read_text(folder / "comm") or "").strip(), _COMMAND.match(command)
        if command and (started or _NAME.match(name)):
            group = read_text(folder / "cgroup")
            if group and not inside.search(group):
                found.append(f"{started[4] if started else name} (process {folder.name})")
    return found


def complaint(processes: list[str]) -> str:
    """Return the error message that names these foreign engines."""
    more = f" and {len(processes) - 3} more" if len(processes) > 3 else ""
    named = ", ".join(processes[:3]) + more
    return f"The fabric has to change, and netplan would break an engine that is not ours: {named}."
