"""One run at a time. The lock is a lease: its holder renews it with every step, and a reboot clears it."""

from __future__ import annotations

import contextlib
import os
import time

from . import paths
from .errors import NodeError
from .store import Json, exclusive, read_json, write_json


def holder() -> Json | None:
    """The run that has the lock, with the seconds since its last sign of life. None once its lease has run out."""
    found = read_json(paths.LOCK)
    try:
        idle = time.time() - paths.LOCK.stat().st_mtime
    except FileNotFoundError:
        return None
    return {**found, "idle": idle} if found and idle < found["timeout"] else None


def take(run: Json, timeout: int, dead: str | None) -> Json | None:
    """Take the lock, also from the run `dead`. Returns the holder that is in the way."""
    with exclusive(paths.LOCK.parent):
        found = holder()
        if found and found["run"]["id"] not in (run["id"], dead):
            return found
        write_json(paths.LOCK, {"run": run, "timeout": timeout})
        return None


def renew() -> None:
    with contextlib.suppress(FileNotFoundError):
        os.utime(paths.LOCK)


def require(run: Json, timeout: int) -> None:
    """Before each step: a run that was taken for dead must not go on beside its successor."""
    if other := take(run, timeout, None):
        raise NodeError(f"Another run ({other['run']['who']}) has taken the cluster over, so this one stops.")


def release(run: Json) -> None:
    with exclusive(paths.LOCK.parent):
        if (read_json(paths.LOCK) or {}).get("run", {}).get("id") == run["id"]:
            paths.LOCK.unlink()
