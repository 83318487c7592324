"""Change one model, and return to its accepted deployment if that fails. Pure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..schema.step_records import AcceptRequest, Recorded, Target
from ..schema.unit_names import UNITS
from . import procedure, records
from .batches import Rollout, Scope
from .legs import Entry, Procedure, Results, take
from .records import Record
from .swap import Action, Swap


@dataclass(frozen=True)
class Attempt:
    """The result of a return or a stop."""

    legs: Sequence[Results]
    obstacles: Sequence[str] = ()  # why it was not tried

    def failures(self) -> list[Entry]:
        return [entry for leg in self.legs for entry in leg.failures()]

    def errors(self) -> list[str]:
        return [error for leg in self.legs for error in leg.errors()]


@dataclass(frozen=True)
class Ending:
    """The result of a change. `back` is None if it succeeded, or if there was nothing to undo or to return to."""

    forward: Results
    back: Attempt | None = None

    @property
    def is_proved(self) -> bool:
        """Whether the new deployment serves, even if a node has failed to store that."""
        return all(self.forward.step(entry).name == procedure.ACCEPT.name for entry in self.forward.failures())


@dataclass(frozen=True)
class Leftovers:
    """What a failed change has left on the nodes, as far as it matters for the return."""

    unproved: Collection[str] = ()  # nodes whose ranks have failed a proof, and restart even if they seem right
    untouched: Collection[str] = ()  # nodes that still have the accepted deployment, and were not started
    replicas: Mapping[str, list[str]] = field(default_factory=dict)  # each node's peers, before and after
    announced: Mapping[str, str] = field(default_factory=dict)  # the id of the note that each node was given
    noted: Collection[str] = ()  # nodes whose note is closed after the return
    occupied: Collection[str] = ()  # nodes on which another model may still have the memory


def survey(scope: Scope, target: Target | None, units: Sequence[str] = UNITS) -> Procedure[Results]:
    return take("survey", scope.slot, procedure.survey(scope, target, units))


def return_to(scope: Scope, record: Record, left: Leftovers) -> Procedure[Attempt]:
    """Put the nodes that answer back on an accepted deployment, and prove it."""
    target = Recorded(record.id)
    read = yield from take(
        "survey_back", scope.slot, procedure.guarded_by_note(procedure.survey(scope, target), left.announced)
    )
    surveys = read.surveys()
    base = records.find(scope.of_ranks(surveys), record.id)
    lost = [name for name in scope.nodes if name not in surveys]
    rollout = Rollout(
        scope,
        list(UNITS),
        surveys,
        (base.documents if base else {}) | record.documents,  # each survey may have missed a node
        base,
        target,
        intent=None,
        forced=left.unproved,
        unsure=[*scope.left_alone, *(name for name in lost if name not in left.untouched)],
        ties=[left.replicas.get(name, []) for name in lost],
    )
    obstacles = (base or record).obstacles(scope.cluster)
    taken = [name for name in rollout.wanted if name in left.occupied and name in surveys]
    obstacles += [f"another model may still run on {name}" for name in taken]
    steps = ([] if obstacles else procedure.back(rollout)) + procedure.close(() if lost else left.noted)
    done = yield from take("back", scope.slot, procedure.guarded_by_note(steps, left.announced))
    return Attempt([read, done], obstacles)


def _leftovers(rollout: Rollout, done: Results, is_takeover: bool) -> Leftovers:
    entries = rollout.base.entries if rollout.base else {}
    started = {entry.node for entry in done.entries(procedure.START.name)}
    failed = [done.step(entry) for entry in done.failures()]
    told = {name for step in done.leg.steps if step.name == procedure.ANNOUNCE.name for name in step.requests}
    return Leftovers(
        unproved={name for step in failed if step.name == procedure.PROVE.name for name in step.batch},
        untouched={name for name, entry in entries.items() if entry["is_present"]} - started,
        replicas={
            name: [
                *found["document"].get("nodes", []),
                *(rollout.wanted[name]["nodes"] if name in rollout.wanted else []),
            ]
            for name, found in rollout.surveys.items()
        },
        announced=dict.fromkeys(done.finished(procedure.ANNOUNCE.name), str(rollout.change)),
        noted=[name for name, found in rollout.found.items() if not is_takeover and (name in told or found["noted"])],
    )


def change(
    rollout: Rollout,
    accept: AcceptRequest | None,
    is_takeover: bool = False,
    before_return: Callable[[Results], None] = lambda _: None,
) -> Procedure[Ending]:
    """Roll out the wanted deployment, and return to the accepted one on failure. A proved deployment is not undone."""
    scope = rollout.scope
    done = yield from take("forward", scope.slot, procedure.forward(rollout, accept, is_takeover))
    if (ending := Ending(done)).is_proved:
        return ending
    left = _leftovers(rollout, done, is_takeover)
    if rollout.base:
        before_return(done)
        return Ending(done, (yield from return_to(scope, rollout.base, left)))
    if rollout.proves and not any(entry.outcome["lost"] for entry in done.failures()):
        # The deployment itself has failed, so the watchdog must not try it again.
        yield from take("other", scope.slot, procedure.guarded_by_note(procedure.close(left.noted), left.announced))
    return ending


def stop(scope: Scope, needs_all_nodes: bool, on: Collection[str] | None = None) -> Procedure[Attempt]:
    """Stop a model, or its replicas `on` some nodes. If a node does not answer, go on unless `needs_all_nodes`."""
    read = yield from survey(scope, None)
    if read.failures() and needs_all_nodes:
        return Attempt([read])
    return Attempt([read, (yield from take("other", scope.slot, procedure.stop(scope, read.surveys(), on)))])


def _start_again(scope: Scope, occupied: Collection[str]) -> Procedure[Attempt]:
    """Start a stopped model on its accepted deployment, unless another may still run on one of its nodes."""
    read = yield from survey(scope, None)
    if not (record := records.last_accepted(scope.of_ranks(read.surveys()))):
        return Attempt([read], ["it has no accepted deployment"])
    return (yield from return_to(scope, record, Leftovers(occupied=occupied)))


def undo_swap(
    scope: Scope, swap: Swap, failed: Collection[str], before: Callable[[Action, str], None] = lambda *_: None
) -> Procedure[list[tuple[Action, str, Attempt]]]:
    """Stop the models that a failed swap started, and restart the models that they replaced."""
    (stopping, returning), occupied = swap.undo(failed), set()
    attempts: list[tuple[Action, str, Attempt]] = []
    for slot in stopping:
        before("stop", slot)
        attempts.append(("stop", slot, attempt := (yield from stop(replace(scope, slot=slot), needs_all_nodes=False))))
        occupied |= {*scope.nodes} - attempt.legs[-1].finished(procedure.ABANDON.name).keys()
    for slot in returning:
        before("resume", slot)
        attempts.append(("resume", slot, (yield from _start_again(replace(scope, slot=slot), occupied))))
    return attempts
