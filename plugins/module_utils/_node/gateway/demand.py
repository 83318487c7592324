"""The files under /run by which a gateway's router, which has no privileges, talks to the services that have them.

The router says which models are in use, and which are wanted but not loaded. The metrics service says what to expect of
each model. A model's watchdog says how its last load has ended.
"""

import contextlib
import math
import time
from pathlib import Path
from typing import Literal, TypedDict, cast

from ..base.store import read_json, write_json
from ..schema import paths
from ..schema.slots import Slot

Sign = Literal["used", "wanted"]
# starting: it serves, or is on its way to. away: it waits for a node or a link.
# idle: it is not started, and nobody has forbidden that.
Outlook = Literal["starting", "away", "gave_up", "stopped", "idle"]  # of several replicas, the first of these counts
RENEWAL_SECONDS = 1  # within which a router renews a sign that still holds


class Load(TypedDict, total=False):
    """The end of a model's last load. Times to come are those of `time.monotonic`."""

    keep_until: float
    retry_at: float  # after a model in its way was too busy to stop
    refusal: str  # it completes "The model ..."
    refuse_until: float
    began_at: float  # these two are times of day, of a load whose model has failed
    failed_at: float


def _file(slot: Slot, sign: Sign) -> Path:
    return slot.own(paths.ROUTER_RUN / sign)


def show(slot: Slot, sign: Sign) -> None:
    with contextlib.suppress(OSError):
        _file(slot, sign).touch()


def age(slot: Slot, sign: Sign) -> float:
    """Return the seconds since a router last showed a sign."""
    try:
        return abs(time.time() - _file(slot, sign).stat().st_mtime)
    except FileNotFoundError:
        return math.inf


def is_wanted(slot: Slot) -> bool:
    return age(slot, "wanted") < 2 * RENEWAL_SECONDS


def outlook() -> dict[str, Outlook]:
    """Return the outlook by slot; empty if the metrics service does not run."""
    return dict((read_json(paths.OUTLOOK) or {}).get("slots", {}))


def last_load(slot: Slot) -> Load:
    return cast(Load, read_json(slot.own(paths.LAST_LOAD)) or {})


def kept_until(slot: Slot) -> float:
    return last_load(slot).get("keep_until", 0)


def is_kept(slot: Slot) -> bool:
    """Tell whether this gateway has loaded a model too recently for it to be displaced."""
    return kept_until(slot) > time.monotonic()


def note_load(slot: Slot, load: Load) -> None:
    write_json(slot.own(paths.LAST_LOAD), load)


def refusal(slot: Slot) -> str:
    load = last_load(slot)
    return load["refusal"] if time.monotonic() < load.get("refuse_until", 0) else ""
