"""One node's share of `gb10 logs`: the latest lines, and from then on those after a cursor."""

from __future__ import annotations

import itertools
import select
import sys
import time
from collections.abc import Sequence
from contextlib import closing

from . import journal
from .journal import Entry
from .scrub import Scrubber
from .store import Json

_BATCH = 5000
_LOOK_MILLISECONDS = 400


def latest(units: Sequence[str], since: float | None, count: int) -> tuple[list[Entry], Json]:
    """The newest entries, and the place to go on from. Versions of journalctl disagree on --since with --lines."""
    began = time.time()
    with closing(journal.read([*journal.of_units(units), "--reverse"])) as entries:
        newest = next(entries, None)
        if newest is None:
            return [], {"cursor": None, "since": since or began}
        wanted = itertools.takewhile(lambda entry: entry["time"] >= (since or 0), itertools.chain([newest], entries))
        return list(itertools.islice(wanted, count))[::-1], {"cursor": newest["cursor"]}


def after(units: Sequence[str], place: Json) -> tuple[list[Entry], Json]:
    """--after-cursor would skip an entry if a power cut has lost the one that the cursor names."""
    start = f"--cursor={place['cursor']}" if place["cursor"] else f"--since=@{place['since']:.6f}"
    with closing(journal.read([*journal.of_units(units), start])) as entries:
        found = [entry for entry in itertools.islice(entries, _BATCH) if entry["cursor"] != place["cursor"]]
    return found, {"cursor": found[-1]["cursor"]} if found else place


def _await(units: Sequence[str], place: Json, seconds: float) -> tuple[list[Entry], Json]:
    """Ends early when the controller has gone, which closes our output."""
    until, output = time.monotonic() + seconds, select.poll()
    output.register(sys.stdout, 0)
    while not output.poll(_LOOK_MILLISECONDS):
        found, further = after(units, place)
        if found or time.monotonic() > until:
            return found, further
    return [], place


def fetch(request: Json, scrubber: Scrubber) -> Json:
    units = request["units"] or journal.OUR_UNITS
    if request["place"]:
        entries, place = _await(units, request["place"], request["wait"])
    else:
        entries, place = latest(units, request["since"], request["lines"])
    lines = [
        [entry["time"], scrubber.text(entry["unit"]), line]
        for entry in entries
        for line in scrubber.text(entry["text"]).strip("\n").split("\n")
    ]
    return {"lines": lines, "place": place}
