"""Read one node's lines for `gb10 logs`: first the latest ones, then those after a cursor."""

import itertools
import re
import select
import sys
import time
from collections.abc import Sequence
from contextlib import closing

from ..base import models
from ..base.scrub import Scrubber
from ..schema.json_values import Json
from ..schema.unit_names import UNITS
from . import journal
from .journal import Entry

_GATEWAY = "gb10-gateway"
_BATCH = 5000
_POLL_MILLISECONDS = 400


def latest(
    units: Sequence[str], since: float | None, count: int, until: float | None = None, pattern: str = ""
) -> tuple[list[Entry], Json]:
    """Return the newest entries and the position to resume at. journalctl's versions differ on --since with --lines."""
    began, end = time.time(), [f"--until=@{until:.6f}"] if until else []
    with closing(journal.read([*journal.of_units(units), "--reverse", *end])) as entries:
        newest = next(entries, None)
        if newest is None:
            return [], {"cursor": None, "since": since or began}
        wanted = itertools.takewhile(lambda entry: entry["time"] >= (since or 0), itertools.chain([newest], entries))
        matching = (entry for entry in wanted if re.search(pattern, entry["text"]))
        return list(itertools.islice(matching, count))[::-1], {"cursor": newest["cursor"]}


def after(units: Sequence[str], place: Json) -> tuple[list[Entry], Json]:
    """Return the entries after a position, and the next position.

    --after-cursor is not used: it would skip an entry if a power cut had lost the cursor's own entry.
    """
    start = f"--cursor={place['cursor']}" if place["cursor"] else f"--since=@{place['since']:.6f}"
    with closing(journal.read([*journal.of_units(units), start])) as entries:
        found = [entry for entry in itertools.islice(entries, _BATCH) if entry["cursor"] != place["cursor"]]
    return found, {"cursor": found[-1]["cursor"]} if found else place


def _wait_for_entries(units: Sequence[str], place: Json, seconds: float) -> tuple[list[Entry], Json]:
    """Wait for new entries. It ends early when the controller has gone, which closes our output."""
    until, output = time.monotonic() + seconds, select.poll()
    output.register(sys.stdout, 0)
    while not output.poll(_POLL_MILLISECONDS):
        found, further = after(units, place)
        if found or time.monotonic() > until:
            return found, further
    return [], place


def _units(request: Json) -> list[str]:
    """Return the units that a request asks for, of its `models` or of all."""
    chosen = [models.slot_of(name) for name in request.get("models", ())]
    usual = [_GATEWAY] if request.get("keys") else [*UNITS, "gb10-watchdog" if chosen else "gb10-*"]
    plain = request["units"] or usual
    plain = [*plain, *["gb10-router"] * (_GATEWAY in plain)]  # it logs the requests that the gateway lets through
    return list(dict.fromkeys(unit for slot in chosen or models.slots_in_use() for unit in slot.units(plain)))


def _pattern(request: Json) -> str:
    """Return what the lines of the request's `keys` have in them, as far as they are about its `models`."""
    if not request.get("keys"):
        return ""
    keys, names = ("|".join(map(re.escape, request.get(part, ()))) for part in ("keys", "models"))
    return f" key=({keys}) " + f"model=({names}) " * bool(names)


def fetch(request: Json, scrubber: Scrubber) -> Json:
    units, pattern = _units(request), _pattern(request)
    if request["place"]:
        entries, place = _wait_for_entries(units, request["place"], request["wait"])
    else:
        entries, place = latest(units, request["since"], request["lines"], request.get("until"), pattern)
    lines = [
        [entry["time"], scrubber.text(entry["unit"]), line]
        for entry in entries
        if re.search(pattern, entry["text"])
        for line in scrubber.text(entry["text"]).strip("\n").split("\n")
    ]
    return {"lines": lines, "place": place}
