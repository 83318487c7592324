"""Work out how long each phase of a vLLM start took, from the lines of `gb10 logs --json`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

_START_LINE = "Starting vllm-serve from the release"
# Each phase, with the vLLM log line that ends it. If that line never comes, its time goes to the next phase.
_PHASES = {
    "importing and configuring": "Initializing a V1 LLM engine",
    "starting the ranks": "Starting to load model|Loading model from scratch",
    "loading weights": "Loading weights took",
    "compiling and sizing the cache": "KV cache size: ",
    "capturing graphs and warming up": r"init engine .* took",
    "opening the API": "Application startup complete",
}
_LOADED = re.compile(r"Loading weights took ([\d.]+) seconds")


def _time_last_start(lines: list[Mapping[str, str]]) -> dict[str, Any] | None:
    """Time a unit's last start."""
    begins = [place for place, line in enumerate(lines) if _START_LINE in line["message"]]
    if not begins:
        return None
    lines, seconds = lines[begins[-1] :], {}
    since = datetime.fromisoformat(lines[0]["time"])
    for phase, pattern in _PHASES.items():
        if ends := [datetime.fromisoformat(line["time"]) for line in lines if re.search(pattern, line["message"])]:
            seconds[phase] = round(max((ends[0] - since).total_seconds(), 0), 1)
            since = max(since, ends[0])
    loads = [float(took) for line in lines for took in _LOADED.findall(line["message"])]
    return {"phases": seconds, "weights_seconds": max(loads, default=None)}


def last_start_phases(lines: Iterable[Mapping[str, str]]) -> dict[str, Any]:
    """Return the phases of each server's last start, by node and unit."""
    by_unit = defaultdict(list)
    for line in lines:
        by_unit[f"{line['node']} {line['unit']}"].append(line)
    return {name: found for name, own in by_unit.items() if (found := _time_last_start(own))}


def loading_seconds(starts: Mapping[str, Any]) -> float | None:
    """Return the time that the slowest rank says it took to load its weights."""
    return max(
        (each["weights_seconds"] for each in starts.values() if each["weights_seconds"] is not None), default=None
    )
