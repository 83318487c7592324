"""What a node does for each step of a change. `procedure` says which nodes take which step, and in what order."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ..base import models
from ..base.process import run
from ..base.store import write_json
from ..engine import deployment, history, proof, readiness, stopping
from ..engine.deployment import FullDeployment
from ..gateway import draining, routing
from ..release import pruning
from ..schema import paths, slots
from ..schema.json_values import Json
from ..schema.step_records import (
    AcceptRequest,
    AcceptResult,
    AdmitRequest,
    AdmitResult,
    BaselineRequest,
    DrainRequest,
    DrainResult,
    Note,
    ProveRequest,
    ProveResult,
    Result,
    StartRequest,
    StartResult,
    StopRequest,
    Survey,
    SurveyRequest,
    SurveyResult,
    SwapNote,
    SwitchRequest,
)
from . import change_note

_WATCH_SECONDS = 8


def _wanted(given: SurveyRequest | SwitchRequest) -> FullDeployment | None:
    """Return the deployment that a request names as its target, if it names one."""
    if given.get("present"):
        return deployment.present().on(given["release"]) if "release" in given else deployment.present()
    if "record" in given:
        return history.stored(given["record"])
    if "wanted" in given:
        wanted = given["wanted"]
        return deployment.planned(wanted, given["units"], given["owners_env"]) if wanted else deployment.EMPTY
    return None


def survey(given: SurveyRequest) -> SurveyResult:
    wanted, now = _wanted(given), deployment.present().document
    compared: Json = deployment.compare(wanted, given["units"]) if wanted else {"stale": [], "changed": False}
    found: Survey = {
        "stale": compared["stale"],
        "differs": compared["changed"],
        "document": deployment.outline(now),
        "running": bool(now["units"]) and set(now["units"]) <= set(deployment.running()),
        "watch": deployment.watch(given["units"]),
        "history": history.summary(wanted),
        "attempt": history.attempt(),
        "noted": change_note.of_model().path.exists(),
        "arrived": change_note.arrived_at(),
        "gateway": routing.replicas(),
    }
    if node := (routing.settings() or {}).get("node"):
        found["gateway_node"] = node
    result = SurveyResult(changed=compared["changed"], survey=found)
    return result | {"diff": compared["diff"]} if wanted else result


def announce(given: Json) -> Result:
    change_note.of_model().write(Note(**given))
    return {}


def announce_swap(given: Json) -> Result:
    change_note.of_swap().write(SwapNote(**given))
    return {}


def baseline(given: BaselineRequest) -> Result:
    if measured := proof.baseline(deployment.present().document, history.speed(given["record"])):
        history.note_speed(given["record"], measured)
    return {}


def drain(given: DrainRequest) -> DrainResult:
    """Wait for the requests in flight, which get `timeout` seconds from `since` on."""
    routing.hold(given["replicas"])
    since = given.get("since") or time.time()
    left = since + given["timeout"] - time.time()
    busy = draining.wait(lambda: routing.requests_in_flight(given["replicas"]), min(left, _WATCH_SECONDS))
    if busy and left > _WATCH_SECONDS:
        return {"finished": False, "progress": f"{busy} requests are still in flight", "next": {"since": since}}
    return {"changed": True, "finished": True, "cut": busy}


def switch(given: SwitchRequest) -> Result:
    wanted = _wanted(given)
    assert wanted is not None
    change_note.arrive(None)
    if given["restart"]:
        if given["intent"] == "rollback":
            history.note_rollback(wanted)
        if given["intent"]:
            history.begin(given["intent"])
        stopping.stop(given["units"])
    deployment.switch(wanted, given["units"])
    change_note.arrive(given["change"])
    return {"changed": True}


def stop(given: StopRequest) -> Result:
    chosen = None if given.get("every_model") else [slots.selected()]
    return {"changed": any(models.in_slots(lambda: stopping.stop(given["units"]), chosen).values())}


def kill(given: object) -> Result:
    for unit in models.from_all(lambda: map(slots.unit, deployment.running()))[-1:]:
        run(["systemctl", "kill", "--signal=KILL", unit])
    return {"changed": True}


def start(given: StartRequest) -> StartResult:
    change_note.arrive(given["change"])
    return deployment.start(given["units"])


def prove(given: ProveRequest) -> ProveResult:
    course, ago = readiness.Course(**given.get("course", {})), given.get("compiled_ago")
    return readiness.wait(given["units"], given["watch"], given["demands"], _WATCH_SECONDS, given["ready"], course, ago)


def admit(given: AdmitRequest) -> AdmitResult:
    """Give requests to replicas. Return for how long they were held, and whether others answered meanwhile."""
    before = routing.replicas()
    routing.admit(given["add"], given["drop"])
    ours = {name: found for name, found in before.items() if name in (*given["add"], *given["drop"])}
    held = [found["held_since"] for found in ours.values() if found["held"]]
    covered = any(found["up"] and not found["held"] for name, found in before.items() if name not in ours)
    return {"changed": True, "paused": time.time() - min(held) if held else None, "covered": covered}


def accept(given: AcceptRequest) -> AcceptResult:
    history.accept(given["id"], given["generation"], given["base"], given["speed"])
    change_note.mark_accepted()
    return {"changed": True, "pruned": pruning.remove_unused(given.get("keep", ())) if given["prune"] else []}


def settle(given: object) -> Result:
    """Record that no change is under way any more, after a return to the accepted deployment."""
    history.end()
    return {}


def note_gate(given: Json) -> Result:
    """Record that a model which does not serve has passed its gate, so that later runs need not repeat that."""
    write_json(slots.own(paths.GATED), {"id": given["id"]})
    return {"changed": True}


def close(given: object) -> Result:
    change_note.of_model().remove()
    return {}


def close_swap(given: object) -> Result:
    change_note.of_swap().remove()
    return {}


STEPS: dict[str, Callable[[Any], Mapping[str, object]]] = {
    step.__name__: step
    for step in (
        survey,
        announce,
        baseline,
        drain,
        switch,
        stop,
        kill,
        start,
        prove,
        admit,
        accept,
        settle,
        note_gate,
        close,
        announce_swap,
        close_swap,
    )
}
