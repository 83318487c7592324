"""The controller's decisions in an activation: the way forward, and the way back if that fails."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict

from ....module_utils._node.rollout import records
from ....module_utils._node.rollout.records import Record, Surveys
from ....module_utils._node.rollout.rollout import Rollout, gateways, routes
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import (
    AcceptRequest,
    Batch,
    Note,
    Recorded,
    Requests,
    SurveyRequest,
    Target,
    keys_of,
    requests_for,
    target_of,
)
from ....module_utils._node.schema.unit_names import UNITS
from ..config.findings import Refusal, bullets
from ..config.settings import Settings
from ..plan.models.turns import Turn
from .rollout_state import RolloutState

ONLY = Turn("serve", "", "", "")  # of a cluster with spark_model


def all_surveys(state: RolloutState, settings: Settings) -> Surveys:
    found = state.surveys("forward")
    if found.keys() != set(settings.names):
        errors = [f"{entry['node']}: {entry['result']['error']}" for entry in state.failures("forward")]
        raise Refusal(f"Not every node could be read, so what serves was left alone:\n{bullets(errors)}")
    return {name: found[name] for name in settings.names}


def begin(
    state: RolloutState, settings: Settings, units: list[str], target: Target | None, intent: str, turn: Turn = ONLY
) -> None:
    """Begin a model's rollout with a survey of all nodes. `target` is None while the wanted deployment is not known."""
    state.clear()
    survey: dict[str, SurveyRequest] = {name: {"units": units, **keys_of(target)} for name in settings.names}
    state.decide(leg="forward", units=units, target=keys_of(target) or None, intent=intent, once={"survey": survey})
    state.decide(lock_timeout=settings.lock_timeout, model=turn.model, slot=turn.slot)


def stop(state: RolloutState, settings: Settings) -> None:
    """Decide on the steps that take a model out of service: drain its replicas, stop them, and drop their routes."""
    head, surveys = settings.head.name, all_surveys(state, settings)
    routed = list(routes(head, surveys))
    fronts = gateways(head, surveys) if routed else []
    once: Requests = {
        "drain": {name: {"replicas": routed, "timeout": settings.drain_timeout} for name in fronts},
        "stop": {name: {"units": list(UNITS)} for name in settings.names},
        "admit": {name: {"add": {}, "drop": routed} for name in fronts},
        "close": {name: {} for name in settings.names},
    }
    state.decide(once=once)


def _rollback_target(surveys: Surveys, resuming: bool) -> Record:
    """Return the last accepted deployment if a change was cut off or a model resumes, and else the one before it."""
    unfinished = any(survey["attempt"] == "change" for survey in surveys.values())
    candidates = records.accepted(surveys)[0 if unfinished or resuming else 1 :]
    if not candidates:
        raise Refusal("There is no earlier deployment to return to. Nothing was changed.")
    if obstacles := candidates[0].obstacles(list(surveys)):
        raise Refusal(
            f"The earlier deployment, {records.title(candidates[0].document)}, cannot run any more: "
            f"{'; '.join(obstacles)}. Nothing was changed. Name its version and model in the inventory and run "
            "site.yml."
        )
    return candidates[0]


def choose_rollback(state: RolloutState, settings: Settings, turn: Turn = ONLY) -> None:
    record = _rollback_target(all_surveys(state, settings), turn.do == "resume")
    begin(state, settings, list(UNITS), Recorded(record.id), "rollback", turn)


def _record(surveys: Surveys, record_id: str | None) -> Record | None:
    return next((record for record in records.known(surveys) if record.id == record_id), None)


def _notes(rollout: Rollout, batches: list[Batch], accept: AcceptRequest | None) -> dict[str, Json]:
    """Return each node's note, from which the head's watchdog ends the change if this run is cut off."""
    if not accept and not (rollout.base and any(batch["restart"] for batch in batches)):
        return {}
    assert rollout.change and rollout.intent
    # The note is for the model's nodes, the gateways, and the head, whose watchdog needs no address to reach itself.
    known = {name: rollout.control_addresses(name) for name in rollout.surveys}
    addresses = {name: found or ["127.0.0.1"] for name, found in known.items() if found or name == rollout.head}
    note = Note(
        id=rollout.change,
        intent=rollout.intent,
        head=rollout.head,
        addresses=addresses,
        accept=accept,
        drain_timeout=rollout.drain_timeout,
        margin=rollout.margin,
    )
    switching = {name for batch in batches for name in batch["switch"]}
    return {name: asdict(note) | {"arrived": name not in switching} for name in addresses}


def releases_of(plan: Json) -> list[str]:
    return sorted({model["release"] for model in plan["models"].values()})


def forward(state: RolloutState, settings: Settings, plan: Json | None, only_gate: bool = False) -> list[Batch]:
    """Return the batches that lead the model to the plan, or without one to the chosen record."""
    surveys, decided = all_surveys(state, settings), state.decided
    base = records.last_accepted(surveys)
    target = target_of(decided["target"] or {})
    assert target is not None
    chosen = _record(surveys, target.id) if isinstance(target, Recorded) else None
    planned: Mapping[str, Json] = plan["models"][decided["model"]]["nodes"] if plan else {}
    wanted = chosen.documents if chosen else {name: node["deployment"] for name, node in planned.items()}
    rollout = Rollout(
        settings.head.name,
        decided["units"],
        surveys,
        wanted,
        base,
        target,
        decided["intent"],
        settings.drain_timeout,
        margin=settings.speed_margin if plan and "speed" not in settings.skip_checks else None,
        changes_fabric=bool(plan and "at_restart" in plan["fabric_timing"].values()),
        change=secrets.token_hex(8),
    )
    staging = bool(plan and (settings.stage_only or only_gate))
    batches = [] if staging else rollout.batches()
    same = base if rollout.replaces_base else None
    accept: AcceptRequest = {
        "id": same.id if same else secrets.token_hex(8),
        "generation": same.generation if same else 1 + max((r.generation for r in records.known(surveys)), default=0),
        "base": base.id if base else None,
        "prune": not same,
    }
    if plan and len(plan["models"]) > 1:
        accept["keep"] = releases_of(plan)
    gate = {"id": plan["models"][decided["model"]]["gate_id"]} if plan and only_gate else None
    readmitted, accepting = rollout.readmitted(), bool(batches) and rollout.needs_accepting()
    notes = _notes(rollout, batches, accept if accepting else None)
    state.decide(
        batches=batches,
        once={
            "admit": {name: {"add": readmitted, "drop": []} for name in gateways(rollout.head, surveys) if readmitted},
            "note_gate": dict.fromkeys(planned, gate) if gate and not settings.of(decided["model"]).serves else {},
            "announce": notes,
            "accept": dict.fromkeys(surveys, accept) if accepting else {},
        },
        change=rollout.change,
        noted=[name for name, survey in surveys.items() if name in notes or survey["noted"]],
        base=base.id if base else None,
        before=base.document if base else None,
        after=next(iter(wanted.values())),
        groups={name: document["nodes"] for name, document in wanted.items()},
        changes=not rollout.is_base,
        staging=staging,
    )
    return batches


def turn_back(state: RolloutState, settings: Settings) -> bool:
    """Whether the change failed and there is something to return to. What was proved is not undone."""
    base = state.decided["base"]
    if not base or all(entry["step"] == "accept" for entry in state.failures("forward")):
        return False
    survey = {name: SurveyRequest(units=list(UNITS), record=base) for name in settings.names}
    state.decide(leg="back", once={"survey": survey}, batches=[], forward_batches=state.decided["batches"])
    return True


def back(state: RolloutState, settings: Settings) -> list[Batch]:
    """Return the batches that lead to the last accepted deployment again."""
    decided, first, surveys = state.decided, state.surveys("forward"), state.surveys("back")
    base, then = _record(surveys, decided["base"]), _record(first, decided["base"])
    assert then is not None
    if obstacles := (base or then).obstacles(settings.names):
        state.decide(obstacles=obstacles)
        return []
    lost = [name for name in settings.names if name not in surveys]
    started = {entry["node"] for entry in state.entries("forward", "start")}
    stayed = {name for name, entry in then.entries.items() if entry["is_present"]} - started
    unproved = {entry["batch"] for entry in state.failures("forward") if entry["step"] == "prove"}
    failed = [batch for index, batch in enumerate(decided["forward_batches"]) if index in unproved]
    batches = Rollout(
        settings.head.name,
        list(UNITS),
        surveys,
        then.documents,
        base,
        Recorded(then.id),
        None,
        settings.drain_timeout,
        forced={name for batch in failed for name in batch["nodes"]},
        lost=lost,
        unsure=[name for name in lost if name not in stayed],
        ties=[[*first[name]["document"].get("nodes", []), *decided["groups"].get(name, [])] for name in lost],
    ).batches()
    state.decide(batches=batches, once={"settle": {} if lost else {name: {} for name in surveys}})
    return batches


def _has_ended(state: RolloutState) -> bool:
    """Whether the run leaves nothing that the watchdog could still finish or undo."""
    decided = state.decided
    failures = state.failures(decided["leg"])
    if decided["leg"] == "back":
        return not failures
    unfinished = any(entry["step"] == "accept" or entry["result"]["lost"] for entry in failures)
    return "vllm-serve" in decided["units"] and not decided["staging"] and not unfinished


def _request(state: RolloutState, step: str, batch: int | None, node: str) -> Json | None:
    decided = state.decided
    if step == "close" and "close" not in decided["once"]:
        return {} if node in decided["noted"] and _has_ended(state) else None
    steps = decided["once"] if batch is None else decided["batches"][batch]
    wanted = requests_for(step, steps).get(node)
    if wanted is None or (step != "survey" and has_failed(state)):
        return None
    if step == "prove" and (started := state.results(decided["leg"], "start").get(node)):
        return wanted | {"watch": started["watch"]}
    if step == "accept":
        return wanted | {"speed": state.results("forward", "prove").get(node, {}).get("speed")}
    return wanted


def request(state: RolloutState, step: str, batch: int | None, node: str) -> Json | None:
    """Return a node's request in a step. None if it has no part in the step, or if any node has failed."""
    wanted = _request(state, step, batch, node)
    if wanted is not None and node in state.results("forward", "announce"):
        return wanted | {"note": state.decided["change"]}
    return wanted


def has_failed(state: RolloutState) -> bool:
    """Whether the present leg has to end. The way back is planned around the nodes that its survey missed."""
    return any(entry["step"] != "survey" for entry in state.failures(state.decided["leg"]))
