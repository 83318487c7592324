"""The unit and files of the first slot's watchdog. Each model has a watchdog of its own; see `slots`."""

from pathlib import Path

from ..schema import paths

UNIT = "gb10-watchdog"
STATUS = paths.STATE / "watchdog.json"
EVIDENCE = paths.LOGS / "evidence"
# These outlast a restart of the watchdog, but not one of the node.
RUN = Path("/run", UNIT)
STARTED = RUN / "started.json"
MEMORY = RUN / "memory.json"
JOINED = RUN / "joined.json"
