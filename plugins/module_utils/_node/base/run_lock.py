"""The cluster's lock, which admits one run at a time.

The lock is a lease: its holder renews it with every step, and an unplanned reboot clears it.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from ..schema import paths
from ..schema.json_values import Json
from .errors import NodeError
from .store import exclusive, flush, read_json, write_json

SILENCE = 180  # seconds without a step after which the watchdog counts a run as dead
_RENEWAL_SECONDS = 10


def watchdog_name(head: str) -> str:
    """Return the name under which a watchdog holds the lock while it finishes an interrupted change."""
    return f"the watchdog on {head}"


def _unexpired(path: Path) -> Json | None:
    found = read_json(path)
    try:
        idle = time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return None
    return {**found, "idle": idle} if found and idle < found["timeout"] else None


def holder() -> Json | None:
    """Return the run that has the lock, and the seconds since its last sign of life. None once it has expired."""
    return _unexpired(paths.LOCK) or _unexpired(paths.PERSISTENT_LOCK)


def keep_across_reboot(seconds: int) -> None:
    """Keep the current lock for `seconds`, even across a reboot, until its run takes it again or releases it."""
    with exclusive(paths.LOCK.parent):
        if found := read_json(paths.LOCK):
            paths.PERSISTENT_LOCK.parent.mkdir(0o755, exist_ok=True)
            write_json(paths.PERSISTENT_LOCK, {"run": found["run"], "timeout": seconds})
            flush(paths.PERSISTENT_LOCK.parent)


def take(run: Json, timeout: int, dead: str | None) -> Json | None:
    """Take the lock, even from the watchdog or the run with the id `dead`. If another run has it, return that run."""
    with exclusive(paths.LOCK.parent):
        found = holder()
        if found and not found.get("yields") and found["run"]["id"] not in (run["id"], dead):
            return found
        write_json(paths.LOCK, {"run": run, "timeout": timeout})
        paths.PERSISTENT_LOCK.unlink(missing_ok=True)
        return None


def renew() -> None:
    with contextlib.suppress(FileNotFoundError):
        os.utime(paths.LOCK)


@contextlib.contextmanager
def renewing() -> Iterator[None]:
    """Renew the lock throughout a block, so that a long step is not taken for a dead run."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            renew()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def require(run: Json, timeout: int) -> None:
    """Raise if another run has the lock, so that a run that was taken for dead does not go on."""
    found = read_json(paths.LOCK) or {}
    if other := found if found.get("yields") else take(run, timeout, None):
        raise NodeError(f"Another run ({other['run']['who']}) has taken the cluster over, so this one stops.")


def give_back(run: Json) -> None:
    with exclusive(paths.LOCK.parent):
        for path in (paths.LOCK, paths.PERSISTENT_LOCK):
            if (read_json(path) or {}).get("run", {}).get("id") == run["id"]:
                path.unlink()
