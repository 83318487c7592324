"""Merge the journals of a replica's nodes by time, to find its starts and the earliest error between two. Pure."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from ....module_utils._node.diagnostics.excerpt import READY, TOKENS
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.unit_names import UNITS
from .. import explain

_LAG_SECONDS = 30  # vLLM reports its throughput every 10 s, for the time before
_RELEASE = re.compile(r"Starting vllm-serve from the release (\S+)")
_KILLED = re.compile(r"Main process exited, code=(killed|dumped)")
# The kernel also logs unrelated things, such as USB sticks and Wi-Fi.
_RELEVANT_KERNEL_LINE = re.compile(
    r"NVRM|Xid|nvidia|mlx5|cx7|Cable|[Oo]ut of memory|oom|blocked for more|I/O error|nvme|lockup"
)


def stamp(time: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision)


@dataclass(frozen=True)
class Line:
    time: float
    event: str
    run: str
    text: str
    node: str
    unit: str

    def __str__(self) -> str:
        return f"{stamp(self.time, 'microseconds')} {self.node} {self.unit}: {self.text}"


@dataclass(frozen=True)
class Fault:
    node: str | None
    cause: str
    fix: str
    known: bool = True
    first_error: str | None = None
    source: str | None = None
    time: float | None = None

    def as_json(self) -> Json:
        return {**vars(self), "time": self.time and stamp(self.time)}


def lines_of(node: str, journal: Json) -> list[Line]:
    return [Line(time, event, run, text, node, journal["unit"]) for time, event, run, text in journal["lines"]]


def blame(verdict: Json, node: str, source: str, time: float | None) -> Fault:
    """Turn a verdict of `explain` into a fault on a node."""
    cause = verdict["cause"] or "This error is not one of the known faults."
    fix = verdict["fix"]
    if not fix or "gb10 doctor" in fix:  # advice for someone who has only one log
        fix = "Read the lines around it and the kernels' logs in the bundle, and attach that to a bug report."
    return Fault(node, cause, fix, verdict["known"], verdict["first_error"], source, time)


def _first_error(lines: Iterable[Line], ignored: Collection[str]) -> Fault | None:
    sources: dict[str, list[Line]] = {}
    for line in lines:
        sources.setdefault(f"{line.node}/{line.unit}", []).append(line)
    scans = [explain.scan(name, (f"{line}\n".encode() for line in found)) for name, found in sources.items()]
    verdict = explain.conclude(scans) if scans else {}
    if not verdict.get("first_error") or verdict["status"] in ignored:
        return None
    line = sources[verdict["source"]][verdict["line"] - 1]
    prefix = str(line).removesuffix(line.text)
    return blame(
        verdict | {"first_error": verdict["first_error"].removeprefix(prefix)}, line.node, line.unit, line.time
    )


class Timeline:
    def __init__(self, cases: Mapping[str, Json]) -> None:
        self._cases = cases
        lines = (line for node, case in cases.items() for each in case["journals"] for line in lines_of(node, each))
        self._lines = sorted(
            (
                line
                for line in lines
                if line.unit in (*UNITS, "earlyoom")
                or (line.unit == "kernel" and _RELEVANT_KERNEL_LINE.search(line.text))
            ),
            key=lambda line: line.time,
        )
        self.good_starts = [line.time for line in self._lines if READY.search(line.text)]

    def last_good(self, before: float = math.inf) -> float:
        """Return the last time that the server was known to work: it became ready, or reported tokens."""
        ready = max((time for time in self.good_starts if time < before), default=0)
        worked = (line.time - _LAG_SECONDS for line in self._lines if line.time < before and TOKENS.search(line.text))
        return max(ready, max(worked, default=0))

    def starts(self, begin: float, end: float = math.inf) -> list[tuple[float, str]]:
        """Return each start of vllm-serve, with its release."""
        found = ((line.time, _RELEASE.search(line.text)) for line in self._lines if begin < line.time < end)
        return [(time, match[1]) for time, match in found if match]

    def _lines_not_caused_by_stops(self, begin: float, end: float) -> Iterator[Line]:
        """Yield the lines that no stop caused. A rank that is stopped logs errors, and so do its peers."""
        stopping, stopped_runs = False, set()
        for line in self._lines:
            if line.unit in UNITS and line.event == "stopping":
                stopping = begin < line.time
                stopped_runs.add(line.run)
            elif line.unit in UNITS and line.event == "started":
                stopping = False
            caused_by_stop = line.unit in UNITS and (stopping or (line.run and line.run in stopped_runs))
            if begin < line.time < end and not caused_by_stop:
                yield line

    def _unclean_shutdowns(self, begin: float, end: float) -> Iterator[Fault]:
        for node, case in self._cases.items():
            boot = case["previous_boot"]
            if boot and not boot["clean"] and begin < boot["next"] < end:
                cause, fix = explain.advice("memory-exhausted")
                error = "The journal just stops, with no shutdown: the node froze, was reset or lost power."
                yield Fault(node, f"Unless it lost power: {cause}", fix, True, error, "previous boot", boot["ended"])

    def fault(self, begin: float, end: float = math.inf) -> Fault | None:
        """Return the earliest fault from `begin` to `end`. A process or node that died without a message counts too."""
        lines = list(self._lines_not_caused_by_stops(begin, end))
        silent = list(self._unclean_shutdowns(begin, end))
        if killed := next((line for line in lines if line.event == "exited" and _KILLED.search(line.text)), None):
            cause = f"A signal ended {killed.unit}: someone killed it, it crashed, or the memory ran out."
            fix = "Read that node's kernel log in the bundle. If it happens again, lower gpu-memory-utilization."
            silent.append(Fault(killed.node, cause, fix, True, killed.text, killed.unit, killed.time))
        error = _first_error(lines, ("warning", "consequence") if silent else ("warning",))
        return min([*silent, *([error] if error else [])], key=lambda fault: fault.time or 0, default=None)
