"""Steps, legs (lists of steps that run in order) and their results.

A procedure is a generator. It yields a leg, is sent that leg's results, and decides on the next one. It touches no
node and no clock, so Ansible, the watchdog and the simulator can each carry it out.
"""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, cast

from ..schema.json_values import Json
from ..schema.step_records import Outcome, Survey

_Request = TypeVar("_Request")
_Ending = TypeVar("_Ending")


@dataclass(frozen=True)
class Step:
    """One call to some nodes. It ends on all of them before the next step begins."""

    name: str  # in `steps.STEPS`
    title: str  # of its Ansible task
    phase: str  # shown by `gb10`; empty to stay in the previous phase
    requests: Mapping[str, Json]  # by node
    batch: tuple[str, ...] = ()  # the nodes that change together in it
    is_cleanup: bool = False  # its failure is harmless, since the watchdog closes a note that was left open


@dataclass(frozen=True)
class StepType(Generic[_Request]):
    name: str
    title: str
    phase: str = ""
    is_cleanup: bool = False

    def on(self, requests: Mapping[str, _Request], batch: Sequence[str] = ()) -> list[Step]:
        """Return the step with each node's request, or no step if no node has one."""
        step = Step(self.name, self.title, self.phase, cast(Json, requests), tuple(batch), self.is_cleanup)
        return [step] if requests else []


LegName = Literal["survey", "gate", "forward", "survey_back", "back", "other"]


@dataclass(frozen=True)
class Leg:
    """The steps that can be listed without knowing their results. A failure on any node ends the leg."""

    name: LegName
    slot: str
    steps: Sequence[Step]


@dataclass(frozen=True)
class Entry:
    """The latest outcome of one step on one node. Times are those of `time.monotonic`."""

    index: int  # of the step in its leg
    node: str
    outcome: Outcome
    time: float
    compiled_at: float | None = None  # the node's last sign of compiling
    replica: Sequence[str] = ()  # the nodes for which that sign counts


class Results:
    """What the nodes have answered so far in one leg."""

    def __init__(self, leg: Leg) -> None:
        self.leg = leg
        self._entries: dict[tuple[int, str], Entry] = {}

    def _load(self) -> list[Entry]:
        return list(self._entries.values())

    def _store(self, entry: Entry) -> None:
        self._entries[entry.index, entry.node] = entry

    def step(self, entry: Entry) -> Step:
        return self.leg.steps[entry.index]

    def entries(self, *names: str) -> list[Entry]:
        """Return the entries of the steps with these names, or of all steps, the oldest first."""
        found = (entry for entry in self._load() if self.step(entry).name in names or not names)
        return sorted(found, key=lambda entry: (entry.index, entry.time))

    def record(self, index: int, node: str, outcome: Outcome) -> None:
        now = time.monotonic()
        if sign := outcome.get("compiled"):
            return self._store(Entry(index, node, outcome, now, now - sign["ago"], sign["nodes"]))
        last = next((entry for entry in self._load() if (entry.index, entry.node) == (index, node)), None)
        self._store(Entry(index, node, outcome, now, *((last.compiled_at, last.replica) if last else ())))

    def finished(self, name: str) -> dict[str, Outcome]:
        """Return the outcome on each node on which a step has succeeded."""
        return {entry.node: entry.outcome for entry in self.entries(name) if _has_succeeded(entry.outcome)}

    def surveys(self) -> dict[str, Survey]:
        """Return the surveys of the nodes that answered, in the order in which they were asked."""
        found = self.finished("survey")
        return {node: found[node]["survey"] for step in self.leg.steps for node in step.requests if node in found}

    def failures(self) -> list[Entry]:
        return [entry for entry in self.entries() if "error" in entry.outcome and not self.step(entry).is_cleanup]

    def errors(self) -> list[str]:
        return [f"{entry.node}: {entry.outcome['error']}" for entry in self.failures()]

    def has_ended(self) -> bool:
        """Tell whether a failure has ended the leg. A survey goes on, so that it shows all nodes that answer."""
        return any(self.step(entry).name != "survey" for entry in self.failures())

    def is_due(self, index: int, node: str) -> bool:
        return node in self.leg.steps[index].requests and not self.has_ended()

    def request(self, index: int, node: str, last: Outcome) -> Json:
        """Return a node's request, completed from the leg's results. `last` is its unfinished outcome, or empty."""
        step = self.leg.steps[index]
        request = dict(step.requests[node])
        if step.name == "accept":
            request["speed"] = self.finished("prove").get(node, {}).get("speed")
        if step.name == "prove":
            signs = [entry.compiled_at for entry in self._load() if entry.compiled_at and node in entry.replica]
            request["compiled_ago"] = time.monotonic() - max(signs) if signs else None
            request["ready"] = list(self.finished("prove"))
            request["watch"] = self.finished("start").get(node, {}).get("watch", request["watch"])
        return request | last.get("next", {})


def _has_succeeded(outcome: Outcome) -> bool:
    return "error" not in outcome and outcome.get("finished", True)


Procedure = Generator[Leg, Results, _Ending]


def take(name: LegName, slot: str, steps: Sequence[Step]) -> Procedure[Results]:
    """Yield a leg to be carried out, unless it has no steps, and return its results."""
    leg = Leg(name, slot, steps)
    return (yield leg) if steps else Results(leg)


def carry_out(procedure: Procedure[_Ending], take_step: Callable[[Results, int], None]) -> _Ending:
    """Run a procedure to its end. `take_step` calls the nodes of one step, and records their outcomes."""
    try:
        leg = next(procedure)
        while True:
            results = Results(leg)
            for index in range(len(leg.steps)):
                if not results.has_ended():
                    take_step(results, index)
            leg = procedure.send(results)
    except StopIteration as end:
        return cast(_Ending, end.value)
