"""The controller's decisions in an activation: the way forward, and the way back if that fails."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

from ...module_utils._node.deployment import UNITS
from ...module_utils._node.store import Json
from . import records
from .findings import Refusal, bullets
from .ledger import Ledger
from .records import Record, Surveys
from .rollout import Rollout
from .settings import Settings


def _surveys(ledger: Ledger, settings: Settings) -> Surveys:
    found = ledger.surveys("forward")
    if found.keys() != set(settings.names):
        errors = [f"{entry['node']}: {entry['result']['error']}" for entry in ledger.failures("forward")]
        raise Refusal(f"Not every node could be read, so what serves was left alone:\n{bullets(errors)}")
    return {name: found[name] for name in settings.names}


def begin(ledger: Ledger, settings: Settings, units: list[str], target: Json | None, intent: str) -> None:
    """`target` is how a node finds the wanted deployment; None while that is not known."""
    ledger.clear()
    survey = {name: {"units": units, **(target or {})} for name in settings.names}
    ledger.decide(leg="forward", units=units, target=target, intent=intent, once={"survey": survey})
    ledger.decide(lock_timeout=settings.lock_timeout)


def choose_rollback(ledger: Ledger, settings: Settings) -> None:
    record = records.rollback_target(_surveys(ledger, settings))
    begin(ledger, settings, list(UNITS), {"record": record.id}, "rollback")


def _record(surveys: Surveys, record_id: str) -> Record | None:
    return next((record for record in records.known(surveys) if record.id == record_id), None)


def forward(ledger: Ledger, settings: Settings, plan: Json | None) -> list[Json]:
    """The batches that lead to the plan, or without one to the chosen record."""
    surveys, state = _surveys(ledger, settings), ledger.state
    base = next(iter(records.accepted(surveys)), None)
    chosen = None if plan else _record(surveys, state["target"]["record"])
    planned: Mapping[str, Json] = plan["nodes"] if plan else {}
    wanted = chosen.documents if chosen else {name: node["deployment"] for name, node in planned.items()}
    rollout = Rollout(
        settings.head.name,
        state["units"],
        surveys,
        wanted,
        base,
        state["target"],
        state["intent"],
        settings.drain_timeout,
        margin=settings.speed_margin if plan and "speed" not in settings.skip_checks else None,
        changes_fabric=bool(plan and "at_restart" in plan["fabric_timing"].values()),
    )
    staging = bool(plan and settings.stage_only)
    batches = [] if staging else rollout.batches()
    same = base if rollout.is_base else None
    accept = {
        "id": same.id if same else secrets.token_hex(8),
        "generation": same.generation if same else 1 + max((r.generation for r in records.known(surveys)), default=0),
        "base": base and base.id,
        "prune": not same,
    }
    readmitted = rollout.readmitted()
    ledger.decide(
        batches=batches,
        once={
            "admit": {settings.head.name: {"add": readmitted, "drop": []}} if readmitted else {},
            "accept": dict.fromkeys(surveys, accept) if batches and rollout.needs_accepting() else {},
        },
        base=base and base.id,
        before=base and base.document,
        after=next(iter(wanted.values())),
        groups={name: document["nodes"] for name, document in wanted.items()},
        changes=not same,
        staging=staging,
    )
    return batches


def turn_back(ledger: Ledger, settings: Settings) -> bool:
    """Whether the change failed and there is something to return to. What was proved is not undone."""
    base = ledger.state["base"]
    if not base or all(entry["step"] == "accept" for entry in ledger.failures("forward")):
        return False
    survey = {name: {"units": list(UNITS), "record": base} for name in settings.names}
    ledger.decide(leg="back", once={"survey": survey}, batches=[], forward_batches=ledger.state["batches"])
    return True


def back(ledger: Ledger, settings: Settings) -> list[Json]:
    """The batches that lead to the last accepted deployment again."""
    state, first, surveys = ledger.state, ledger.surveys("forward"), ledger.surveys("back")
    base, then = _record(surveys, state["base"]), _record(first, state["base"])
    assert then is not None
    if obstacles := (base or then).obstacles(settings.names):
        ledger.decide(obstacles=obstacles)
        return []
    lost = [name for name in settings.names if name not in surveys]
    started = {entry["node"] for entry in ledger.entries("forward", "start")}
    stayed = {name for name, entry in then.entries.items() if entry["is_present"]} - started
    failed = [state["forward_batches"][e["batch"]] for e in ledger.failures("forward") if e["step"] == "prove"]
    batches = Rollout(
        settings.head.name,
        list(UNITS),
        surveys,
        then.documents,
        base,
        {"record": state["base"]},
        None,
        settings.drain_timeout,
        forced={name for batch in failed for name in batch["nodes"]},
        lost=lost,
        unsure=[name for name in lost if name not in stayed],
        ties=[[*first[name]["document"].get("nodes", []), *state["groups"].get(name, [])] for name in lost],
    ).batches()
    ledger.decide(batches=batches, once={"settle": {} if lost else {name: {} for name in surveys}})
    return batches


def request(ledger: Ledger, step: str, batch: int | None, node: str) -> Json | None:
    """What a node has to do in a step; None if nothing, which is also so once any node has failed."""
    state = ledger.state
    steps = state["once"] if batch is None else state["batches"][batch]
    wanted: Json | None = steps.get(step, {}).get(node)
    if wanted is None or (step != "survey" and has_failed(ledger)):
        return None
    if step == "prove" and (started := ledger.results(state["leg"], "start").get(node)):
        return wanted | {"watch": started["watch"]}
    if step == "accept":
        return wanted | {"speed": ledger.results("forward", "prove").get(node, {}).get("speed")}
    return wanted


def has_failed(ledger: Ledger) -> bool:
    """Whether the present leg has to end. The way back is planned around the nodes that its survey missed."""
    return any(entry["step"] != "survey" for entry in ledger.failures(ledger.state["leg"]))
