"""A node's part when a watchdog finishes an interrupted change or loads a model: give it the lock, and run its steps.

Any run may take the lock from the watchdog, so each step checks the lock first. A step that writes to /etc or /opt
runs as a transient service, because the watchdog's own unit may not.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..base import models, remembered, run_lock, systemd
from ..base.errors import NodeError, describe
from ..base.process import run
from ..base.run_lock import SILENCE
from ..base.store import exclusive, read_json, write_json
from ..base.unit_files import enabled_at
from ..gateway import demand
from ..rollout import change_note
from ..rollout.steps import STEPS
from ..schema import decisions, paths
from ..schema.deployments import Deployment
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..schema.unit_names import UNITS
from . import places, ranks

UNIT = "gb10-job-step"
_HARMLESS = ("survey", "prove", "settle", "close", "close_swap")
_IN_A_CHANGE = ("baseline", "drain", "switch", "start", "admit", "accept")
_IN_A_SWAP = (*_IN_A_CHANGE, "stop")
_WAITING_STEPS = ("baseline", "drain", "prove")
_WRITING_STEPS = ("switch", "admit", "accept")
_BUSY_SECONDS = 30  # a watchdog that uses the lock renews it sooner


@dataclass(frozen=True)
class TakeoverStatus:
    """What a node says before the watchdog takes a change over."""

    run_is_alive: bool
    stopped: bool  # by the owner
    missed: Sequence[str] = ()  # the nodes without which a run has gone on
    enabled: Sequence[str] = ()  # these four are by slot
    halted: Sequence[str] = ()
    idle: Mapping[str, float] = field(default_factory=dict)  # seconds since the router last used the model
    kept: Sequence[str] = ()  # this gateway has loaded it, and it has not had its least time


def reason_to_wait(head: str, statuses: Mapping[str, TakeoverStatus | None]) -> str:
    """Return why the change has to be left alone for now, or nothing. None stands for a node that does not answer."""
    answers = {name: found for name, found in statuses.items() if found}
    if any(found.run_is_alive for found in answers.values()):
        return "The watchdog waits, because a run may still be at work."
    if any(head in found.missed for found in answers.values()):
        return f"The watchdog leaves it alone, because a later run has gone on without {head}."
    if stopped := [name for name, found in answers.items() if found.stopped]:
        return f"The watchdog leaves it alone, because the ranks on {', '.join(stopped)} were stopped on purpose."
    if silent := [name for name in statuses if name not in answers]:
        return f"The watchdog will end it when all nodes answer. It waits for {', '.join(silent)}."
    return ""


def run_is_alive() -> bool:
    found = run_lock.holder()
    return bool(found and not found.get("yields") and found["idle"] < SILENCE)


def status(slot: Slot, document: Deployment | None, of_swap: bool = False) -> Json:
    note = change_note.of_swap().read() if of_swap else change_note.of_model(slot).read()
    report = ranks.report(slot, document) if document else None
    by_hand = report and report.enabled and not report.parked and any(u.state == "stopped" for u in report.units)
    missed = list(decisions.under(remembered.read(), decisions.MISSED))
    slots = models.slots_in_use()
    found = TakeoverStatus(
        run_is_alive(),
        bool(by_hand or (note and note.stopped)),
        missed,
        enabled=[each.name for each in slots if any(map(enabled_at, each.units(UNITS)))],
        halted=[each.name for each in slots if each.own(paths.HALTED).exists()],
        idle={each.name: demand.age(each, "used") for each in slots},
        kept=[each.name for each in slots if demand.is_kept(each)],
    )
    return asdict(found)


def _take_lock(order: Json) -> Json:
    with exclusive(paths.LOCK.parent):
        if run_is_alive():
            raise NodeError("a run has the lock")
        other = run_lock.holder() if order.get("gives_way") else None
        if other and (other["idle"] < _BUSY_SECONDS or not other.get("yields")):  # a run may be busy on other nodes
            raise NodeError(f"{other['run']['who']} has the lock")
        write_json(paths.LOCK, {"run": order["holder"], "timeout": SILENCE, "yields": True})
    return {}


@contextlib.contextmanager
def _holding_lock(holder: Json) -> Iterator[None]:
    """Check that `holder` has the lock, and make a run that wants the lock wait for the end of the block."""
    with exclusive(paths.LOCK.parent):
        if (read_json(paths.LOCK) or {}).get("run") != holder:
            raise NodeError("a run has taken the lock, or the node has rebooted")
        yield


def _release_lock(order: Json) -> Json:
    """Let the lock expire. Its file stays, so that the interrupted run fails if it wakes up."""
    with _holding_lock(order["holder"]):
        write_json(paths.LOCK, {"run": order["holder"], "timeout": 0, "yields": True})
    return {}


def fence() -> bool:
    """Stop a silent run from switching this node when it wakes up. Return False if the run is not silent."""
    with exclusive(paths.LOCK.parent):
        if run_is_alive():
            return False
        if not (read_json(paths.LOCK) or {}).get("yields"):
            write_json(paths.LOCK, {"run": {"id": "", "who": "the watchdog"}, "timeout": 0, "yields": True})
        return True


def _is_in_open_swap(name: str) -> bool:
    """Tell whether a model takes part in a swap that has not ended."""
    swap = change_note.of_swap().read()
    return bool(swap and swap.state != "ended" and name in swap.slots)


def _loads_on_request(note: Json) -> bool:
    """Tell whether a swap's note names only models that the owner has left to requests."""
    labels = (models.label(Slot(slot)) for coming, going in note["displaces"].items() for slot in (coming, *going))
    return all(label and label.get("on_request") for label in labels)


def require_allowed(slot: Slot, step: str, request: Json) -> None:
    """Refuse a request for anything but our units and stored deployments, since the service's user can read the key."""
    if step == "announce_swap" and _loads_on_request(request):
        return
    units = {*request.get("units", ()), *request.get("watch", {}).get("restarts", ())}
    if (
        step not in (*_HARMLESS, *_IN_A_SWAP)
        or {"wanted", "release", "every_model"} & {*request}
        or not units <= set(UNITS)
    ):
        raise NodeError(f"The watchdog does not take such a step as {step!r}.")
    note = change_note.of_model(slot).read()
    in_a_change = note and note.state != "ended" and step in _IN_A_CHANGE
    if step not in _HARMLESS and not in_a_change and not _is_in_open_swap(slot.name):
        raise NodeError("No run has begun a change on this node.")


def _outcome(slot: Slot, step: str, request: Json) -> Json:
    try:
        require_allowed(slot, step, request)
        with run_lock.renewing():
            result = dict(STEPS[step](slot, request))
    except (NodeError, OSError) as error:
        return {"failure": describe(error)}
    result.pop("diff", None)
    return {"result": result}


def _under_lock(slot: Slot, order: Json) -> Json:
    with contextlib.ExitStack() as held:
        held.enter_context(_holding_lock(order["holder"]))
        run_lock.renew()
        if order["step"] in _WAITING_STEPS:  # these change no unit, and a run must not wait for them
            held.close()
        return _outcome(slot, order["step"], order["request"])


def execute(slot: Slot, file: Path) -> None:
    """Run the step that `file` describes, and overwrite the file with the outcome. This runs in a transient service."""
    try:
        outcome = _under_lock(slot, read_json(file) or {})
    except NodeError as error:
        outcome = {"error": str(error)}
    write_json(file, outcome, 0o600)


def take(slot: Slot, order: Json) -> Json:
    """Run one step, and return its `result` or its `failure`. Raise NodeError if the watchdog lacks the lock."""
    target = order.get("slot", slot.name)  # a watchdog of an earlier release names none
    if target != slot.name and not _is_in_open_swap(target) and order["step"] not in ("announce_swap", "close_swap"):
        raise NodeError("No run has begun a swap of that model on this node.")
    with _holding_lock(order["holder"]):
        systemd.stop(UNIT)  # a step of an earlier takeover may still be waiting
    if order["step"] not in _WRITING_STEPS:
        return _under_lock(Slot(target), order)
    with tempfile.TemporaryDirectory(dir=slot.own(places.RUN)) as folder:
        file = Path(folder, "step.json")
        write_json(file, order, 0o600)
        service = ["systemd-run", "--quiet", "--collect", "--service-type=oneshot", f"--unit={UNIT}"]
        run([*service, paths.RUNTIME, *Slot(target).options, "step", file], timeout=None)
        outcome = read_json(file) or {}
    if "error" in outcome:
        raise NodeError(outcome["error"])
    return outcome


ORDERS = {"seize": _take_lock, "let_go": _release_lock}
