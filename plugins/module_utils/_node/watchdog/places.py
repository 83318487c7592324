"""The watchdog's unit and files."""

from __future__ import annotations

from pathlib import Path

from .. import paths

UNIT = "gb10-watchdog"
UNIT_FILE = paths.UNITS / f"{UNIT}.service"
SETTINGS = paths.ETC / "watchdog.json"
STATUS = paths.STATE / "watchdog.json"
EVIDENCE = paths.LOGS / "evidence"

# These outlast a restart of the watchdog, but not one of the node.
RUN = Path("/run", UNIT)
STARTED = RUN / "started.json"
MEMORY = RUN / "memory.json"
PARKED = RUN / "parked.json"
JOINED = RUN / "joined.json"
