"""A node's part in each step of an activation. The controller says which nodes take which step, and in what order."""

from __future__ import annotations

import time
from collections.abc import Callable

from . import deployment, gateway, history, proof, pruning, readiness
from .deployment import Bundle
from .process import run
from .store import Json

_WATCH_SECONDS = 8


def _wanted(given: Json) -> Bundle | None:
    """A stored deployment by its id, or a planned one."""
    if given.get("record"):
        return history.bundle(given["record"])
    return deployment.planned(given["wanted"], given["units"]) if given.get("wanted") else None


def survey(given: Json) -> Json:
    wanted, now = _wanted(given), deployment.present().document
    compared = deployment.compare(wanted, given["units"]) if wanted else {"stale": [], "changed": False}
    found = {
        "stale": compared.pop("stale"),
        "differs": compared["changed"],
        "document": {key: value for key, value in now.items() if key != "units"},
        "running": bool(now["units"]) and set(now["units"]) <= set(deployment.running()),
        "watch": deployment.watch(given["units"]),
        "history": history.summary(wanted),
        "attempt": history.attempt(),
        "gateway": gateway.replicas(),
    }
    return {**compared, "survey": found}


def baseline(given: Json) -> Json:
    if measured := proof.baseline(deployment.present().document, history.speed(given["record"])):
        history.note_speed(given["record"], measured)
    return {}


def drain(given: Json) -> Json:
    """Wait for the requests in flight, which get `timeout` seconds from `since` on."""
    gateway.hold(given["replicas"])
    since, until = given.get("since") or time.time(), time.monotonic() + _WATCH_SECONDS
    while True:
        busy = sum(found["requests"] for name, found in gateway.replicas().items() if name in given["replicas"])
        if not busy or time.time() > since + given["timeout"]:
            return {"changed": True, "finished": True, "cut": busy}
        if time.monotonic() > until:
            return {"finished": False, "progress": f"{busy} requests are still in flight", "next": {"since": since}}
        time.sleep(0.05)


def switch(given: Json) -> Json:
    wanted = _wanted(given)
    assert wanted is not None
    if given["restart"]:
        if given["intent"]:
            history.begin(given["intent"])
        deployment.stop(given["units"])
    deployment.switch(wanted, given["units"])
    return {"changed": True}


def stop(given: Json) -> Json:
    return deployment.stop(given["units"])


def kill(given: Json) -> Json:
    for unit in deployment.running()[-1:]:
        run(["systemctl", "kill", "--signal=KILL", unit])
    return {"changed": True}


def start(given: Json) -> Json:
    return deployment.start(given["units"])


def prove(given: Json) -> Json:
    return readiness.wait(given["units"], given["watch"], given["demands"], _WATCH_SECONDS, given["ready"])


def admit(given: Json) -> Json:
    """Also says for how long the replicas were held, and whether others answered meanwhile."""
    before = gateway.replicas()
    gateway.admit(given["add"], given["drop"])
    ours = {name: found for name, found in before.items() if name in (*given["add"], *given["drop"])}
    held = [found["held_since"] for found in ours.values() if found["held"]]
    covered = any(found["up"] and not found["held"] for name, found in before.items() if name not in ours)
    return {"changed": True, "paused": time.time() - min(held) if held else None, "covered": covered}


def accept(given: Json) -> Json:
    history.accept(given["id"], given["generation"], given["base"], given["speed"])
    return {"changed": True, "pruned": pruning.prune() if given["prune"] else []}


def settle(given: Json) -> Json:
    """After a return to the accepted deployment, nothing is under way any more."""
    history.end()
    return {}


STEPS: dict[str, Callable[[Json], Json]] = {
    step.__name__: step for step in (survey, baseline, drain, switch, stop, kill, start, prove, admit, accept, settle)
}
