"""A node's part when the head's watchdog ends a change: lend it the lock, and take its steps.

The watchdog's lock yields to any run, and each step checks that it is still there. A step runs as a transient service,
because the watchdog's own unit may not write to /etc or /opt.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..base import run_lock, systemd
from ..base.errors import NodeError, describe
from ..base.process import run
from ..base.store import exclusive, read_json, write_json
from ..rollout import change_note
from ..rollout.rollout import BATCH_STEPS
from ..rollout.steps import STEPS
from ..schema import paths, slots
from ..schema.deployments import Deployment
from ..schema.json_values import Json
from ..schema.unit_names import UNITS
from . import places, ranks
from .finishing import SILENCE, Standing

UNIT = "gb10-job-step"
_HARMLESS = ("survey", "prove", "settle", "close")
_WAITING = ("baseline", "drain", "prove")


def run_is_alive() -> bool:
    found = run_lock.holder()
    return bool(found and not found.get("yields") and found["idle"] < SILENCE)


def standing(document: Deployment | None) -> Json:
    note, report = change_note.read(), ranks.report(document) if document else None
    by_hand = report and report.enabled and not report.parked and any(u.state == "stopped" for u in report.units)
    return asdict(Standing(run_is_alive(), bool(by_hand or (note and note.stopped))))


def _seize(order: Json) -> Json:
    with exclusive(paths.LOCK.parent):
        if run_is_alive():
            raise NodeError("a run has the lock")
        write_json(paths.LOCK, {"run": order["holder"], "timeout": SILENCE, "yields": True})
    return {}


@contextlib.contextmanager
def _holding(holder: Json) -> Iterator[None]:
    """Check the lock, and make a run that wants it wait for the end of the block."""
    with exclusive(paths.LOCK.parent):
        if (read_json(paths.LOCK) or {}).get("run") != holder:
            raise NodeError("a run has taken the lock, or the node has rebooted")
        yield


def _let_go(order: Json) -> Json:
    """Let the lock expire. Its file stays, and stops a run that was only asleep from going on."""
    with _holding(order["holder"]):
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


def _require_allowed(step: str, request: Json) -> None:
    """Refuse a request beyond our units and stored deployments, since the service's user can read the key."""
    units = {*request.get("units", ()), *request.get("watch", {}).get("restarts", ())}
    if step not in (*_HARMLESS, *BATCH_STEPS, "accept") or "wanted" in request or not units <= set(UNITS):
        raise NodeError(f"The watchdog does not take such a step as {step!r}.")
    note = change_note.read()
    if step not in _HARMLESS and (not note or note.state == "ended"):
        raise NodeError("No run has begun a change on this node.")


def _outcome(step: str, request: Json) -> Json:
    try:
        _require_allowed(step, request)
        with run_lock.renewing():
            result = dict(STEPS[step](request))
    except (NodeError, OSError) as error:
        return {"failure": describe(error)}
    result.pop("diff", None)
    return {"result": result}


def execute(file: Path) -> None:
    """Carry out the order in `file` and replace it with the outcome. This is a transient service's body."""
    order = read_json(file) or {}
    try:
        with contextlib.ExitStack() as held:
            held.enter_context(_holding(order["holder"]))
            if order["step"] in _WAITING:  # these change no unit, and a run must not wait for them
                held.close()
            outcome = _outcome(order["step"], order["request"])
    except NodeError as error:
        outcome = {"error": str(error)}
    write_json(file, outcome, 0o600)


def _take(order: Json) -> Json:
    """Take one step, and return its `result` or its `failure`. Raises NodeError without the lock."""
    with _holding(order["holder"]):
        systemd.stop(UNIT)  # a wait of an earlier takeover
    with tempfile.TemporaryDirectory(dir=slots.own(places.RUN)) as folder:
        file = Path(folder, "step.json")
        write_json(file, order, 0o600)
        service = ["systemd-run", "--quiet", "--collect", "--service-type=oneshot", f"--unit={UNIT}"]
        run([*service, paths.RUNTIME, *slots.options(), "step", file], timeout=None)
        outcome = read_json(file) or {}
    if "error" in outcome:
        raise NodeError(outcome["error"])
    return outcome


ORDERS = {"seize": _seize, "let_go": _let_go, "step": _take}
