"""Load a model for a request, or unload one that is idle, by the steps of a swap. Pure.

A run has left such a model's deployment on its nodes, with the units disabled.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..schema.hardware import MOST_SHARED, SAFELY_SHARED
from ..schema.step_records import Present, SwapNote
from ..schema.unit_names import UNITS
from . import change, procedure, records
from .batches import Rollout, Scope, with_whole_replicas
from .legs import Procedure, take
from .swap import Swap


class Tenant(NamedTuple):
    """A model, as far as it matters for the room on its nodes."""

    memory: float
    nodes: Collection[str]
    on_request: bool


class Verdict(NamedTuple):
    fault: str = ""  # why the model was not loaded
    was_started: bool = False
    is_busy: bool = False  # a model in its way still has requests, so nothing was stopped


def to_displace(wanted: Tenant, present: Mapping[str, Tenant]) -> list[str] | None:
    """Return those of the `present` models that have to stop, the earlier ones first; None if that makes no room."""
    going: list[str] = []

    def taken(node: str) -> float:
        staying = (each for name, each in present.items() if name not in going and node in each.nodes)
        return round(wanted.memory + sum(each.memory for each in staying), 4)

    def is_in_the_way(name: str) -> bool:
        return any(taken(node) > SAFELY_SHARED for node in wanted.nodes if node in present[name].nodes)

    going += (name for name, each in present.items() if each.on_request and is_in_the_way(name))
    for name in going[::-1]:  # a later one may have made room enough
        going.remove(name)
        going += [name] * is_in_the_way(name)
    return None if any(taken(node) > max(MOST_SHARED, wanted.memory) for node in wanted.nodes) else going[::-1]


def _let_finish(scopes: Sequence[Scope]) -> Procedure[bool]:
    """Drain models, and tell whether all their requests have ended. If not, they get requests again."""
    drained = []
    for scope in scopes:
        drained.append((scope, surveys := (yield from change.survey(scope, None)).surveys()))
        done = yield from take("other", scope.slot, procedure.drain_all(scope, surveys))
        if done.failures() or any(each["cut"] for each in done.finished(procedure.DRAIN.name).values()):
            for scope, surveys in drained:
                yield from take("other", scope.slot, procedure.undo_drain(scope, surveys))
            return False
    return True


def _rollout(scope: Scope) -> Procedure[Rollout | str]:
    """Return the start of the deployment that the nodes have, or why there can be none."""
    read = yield from change.survey(scope, Present())
    if read.failures():
        return read.errors()[0]
    away = ", ".join(scope.left_alone)
    scope = with_whole_replicas(scope, read.surveys())
    surveys = scope.of_ranks(read.surveys())
    if not (wanted := {name: found["document"] for name, found in surveys.items() if found["document"]}):
        return f"it needs {away}, which is away or lent" if away else "site.yml has not deployed it yet"
    base = records.last_accepted(surveys)
    return Rollout(scope, list(UNITS), read.surveys(), wanted, base, Present(), "change", is_awaited=True)


def _swap(note: SwapNote, scope: Scope) -> Procedure[Verdict]:
    rollout = (yield from _rollout(scope)) if note.newcomers else None
    if isinstance(rollout, str):
        return Verdict(rollout)
    going = [replace(scope, slot=slot) for slot in note.displaces[scope.slot]]
    if not (yield from _let_finish(going)):
        return Verdict(is_busy=True)
    errors = []
    for other in going:
        errors += (yield from change.stop(other, needs_all_nodes=True)).errors()
    if rollout and not errors:
        ending = yield from change.change(rollout, procedure.acceptance(rollout, note.id), is_takeover=True)
        has_returned = ending.back and not (ending.back.failures() or ending.back.obstacles)
        errors = [] if ending.is_proved or has_returned else ending.forward.errors()
    if rollout and errors:
        yield from change.undo_swap(scope, Swap(note.displaces, note.newcomers), [scope.slot])
        yield from take("other", scope.slot, procedure.SETTLE.on({name: {} for name in rollout.surveys}))
    return Verdict(errors[0].partition("\n")[0] if errors else "", was_started=True)


def carry_out(note: SwapNote) -> Procedure[Verdict]:
    """Stop the models that a note displaces, once their requests have ended, and start its newcomer if it has one."""
    (slot,) = note.displaces
    scope = Scope(slot, note.head, list(note.addresses), note.drain_timeout, note.left_alone)
    told = yield from take("other", slot, procedure.announce_swap(note))
    verdict = Verdict(told.errors()[0]) if told.failures() else (yield from _swap(note, scope))
    yield from take("other", slot, procedure.close_swap(note.head, note.addresses))
    return verdict
