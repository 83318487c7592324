"""Plan the order of the models' turns in a run: describe each model, and let `swap` decide."""

from collections.abc import Mapping, Sequence

from .....module_utils._node.rollout import swap
from .....module_utils._node.rollout.change_note import record_from
from .....module_utils._node.schema.step_records import SwapNote
from ...config.settings import Settings
from .. import transition
from .model_plan import ModelPlan
from .slot_assignment import AllFacts, Seat


def _nodes_now(seat: Seat) -> list[str]:
    return [name for name, node in seat.facts.items() if node["state"]["running"] or node["state"].get("enabled")]


def _frees_memory(seat: Seat, model: ModelPlan) -> bool:
    taken = (word for each in seat.documents for unit in each["units"].values() for word in unit["argv"])
    shares = [float(word.partition("=")[2]) for word in taken if word.startswith("--gpu-memory-utilization=")]
    return bool({*_nodes_now(seat)} - model.nodes.keys()) or any(share > model.memory for share in shares)


def _needs_gate(seat: Seat, model: ModelPlan) -> bool:
    if model.wanted:
        return model.pauses or not transition.runs(seat.facts)
    return any(seat.facts[name]["state"].get("gated") != model.gate_id for name in model.nodes)


def _described(settings: Settings, seat: Seat, model: ModelPlan | None) -> swap.Model:
    return swap.Model(
        slot=seat.slot,
        name=seat.name,
        title=seat.title,
        watchdog_port=seat.settings.watchdog_port,
        in_inventory=seat.wanted,
        is_chosen=settings.is_about(seat.name) and bool({*settings.gateways} & {*settings.names}),
        should_serve=seat.wanted and seat.settings.serves,
        nodes_now=_nodes_now(seat),
        nodes_deployed=[name for name, node in seat.facts.items() if node["state"]["deployment"]],
        nodes_wanted=list(model.nodes) if model else [],
        has_route=seat.has_route,
        needs_gate=bool(model and _needs_gate(seat, model)),
        memory=model.memory if model else 0,
        frees_memory=bool(model and _frees_memory(seat, model)),
        repairs=model.release if model and model.repaired else None,
        on_request=seat.wanted and seat.settings.on_request,
        waits=bool(seat.waits_for),
    )


def plan(settings: Settings, facts: AllFacts, seats: Sequence[Seat], models: Mapping[str, ModelPlan]) -> swap.Turns:
    described = [_described(settings, seat, models[seat.name] if seat.is_planned else None) for seat in seats]
    notes = {name: node["state"].get("swap", {}) for name, node in facts.items()}
    note = record_from(next((each for name, each in notes.items() if each.get("head") == name), {}), SwapNote)
    return swap.plan(described, settings.stage_only, note)
