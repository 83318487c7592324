"""Record why this node last refused a start whose own log shows no error. The doctor reads this with the logs."""

import contextlib
import time

from ..base.store import write_bytes
from ..schema import paths
from ..schema.slots import Slot

LOG = "failed-proof.log"


def note(slot: Slot, reason: str) -> None:
    """Save the reason privately, since it may quote the owner's prompt. A failed write must not hide the refusal."""
    with contextlib.suppress(OSError):
        write_bytes(slot.own(paths.LOGS / LOG), f"{time.time():.3f} {reason}\n".encode(), 0o600)


def between(log: str, begin: float, end: float) -> str | None:
    """Return the reason in the log's text, if it was recorded between `begin` and `end`."""
    moment, _, reason = log.strip().partition(" ")
    with contextlib.suppress(ValueError):
        if begin <= float(moment) <= end:
            return reason
    return None
