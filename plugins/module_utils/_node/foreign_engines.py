"""vLLM and Ray processes that are not ours, in containers too. `netplan apply` would kill their cluster."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from .deployment import UNITS
from .store import read_text

_NAME = re.compile(r"VLLM::|(raylet|gcs_server)$")
_COMMAND = re.compile(r"(\S*python\S* (-\S+ )*)?(\S*/)?(vllm serve|vllm\.entrypoints\.\S+|ray start)( |$)")


def running(foreign_units: Collection[str] = (), proc: Path = Path("/proc")) -> list[str]:
    """Each one's name and process id. Its arguments stay here: they may hold an API key."""
    ours = [unit for unit in UNITS if not any(unit in foreign for foreign in foreign_units)]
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
    more = f" and {len(processes) - 3} more" if len(processes) > 3 else ""
    named = ", ".join(processes[:3]) + more
    return f"The fabric has to change, and netplan would break an engine that is not ours: {named}."
