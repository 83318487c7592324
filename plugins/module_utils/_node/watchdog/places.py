"""The unit and files of the first slot's watchdog. Each model has a watchdog of its own; see `slots`."""

from pathlib import Path

from ..schema import paths

UNIT = "gb10-watchdog"
STATUS = paths.STATE / "watchdog.json"
EVIDENCE = paths.LOGS / "evidence"
# These files survive a restart of the watchdog, but not a reboot.
RUN = Path("/run", UNIT)
STARTED = RUN / "started.json"
MEMORY = RUN / "memory.json"
JOINED = RUN / "joined.json"
