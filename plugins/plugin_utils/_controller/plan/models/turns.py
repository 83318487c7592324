"""The order in which a run deals with its models. A turn is one model's rollout, which leaves the others alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...config.settings import Settings
from .. import transition
from .model_plan import ModelPlan
from .seating import Seat


@dataclass(frozen=True)
class Turn:
    do: Literal["gate", "serve", "stop", "resume", "retire"]
    model: str
    slot: str
    title: str  # empty if there is no other model to tell it from
    displaces: list[str] = field(default_factory=list)  # the slots that were stopped to make room for it


@dataclass(frozen=True)
class Turns:
    first: list[Turn]
    last: list[Turn]  # these follow only if no model has failed


def _nodes_now(seat: Seat) -> set[str]:
    return {name for name, node in seat.facts.items() if node["state"]["running"]}


def _is_out_there(seat: Seat) -> bool:
    """Tell whether a model runs, or the gateway still has a route to it."""
    return any(
        node["state"]["running"] or node["state"].get("gateway_serves") is not None for node in seat.facts.values()
    )


def _shrinks(seat: Seat, model: ModelPlan) -> bool:
    """Tell whether a model gives memory back, which another may be waiting for."""
    taken = (word for each in seat.documents for unit in each["units"].values() for word in unit["argv"])
    shares = [float(word.partition("=")[2]) for word in taken if word.startswith("--gpu-memory-utilization=")]
    return bool(_nodes_now(seat) - model.nodes.keys()) or any(share > model.memory for share in shares)


def _needs_gate(seat: Seat, model: ModelPlan) -> bool:
    if model.wanted:
        return model.pauses or not transition.runs(seat.facts)
    return any(seat.facts[name]["state"].get("gated") != model.gate_id for name in model.nodes)


def _sharing_a_repair(serving: Sequence[Seat], models: Mapping[str, ModelPlan]) -> list[Seat]:
    """Return the models that have to stop before a release is repaired, since its folder cannot change under them."""
    repaired = [seat for seat in serving if models[seat.name].repaired]
    firsts = {models[seat.name].release: seat for seat in reversed(repaired)}
    return [seat for seat in repaired if seat is not firsts[models[seat.name].release]]


def plan(settings: Settings, seats: Sequence[Seat], models: Mapping[str, ModelPlan]) -> Turns:
    """Gate all that changes, stop what is in the way, serve the largest first, and then stop and remove the rest."""
    if len(seats) == 1 and seats[0].settings.serves:
        return Turns([Turn("serve", seats[0].name, seats[0].slot, "")], [])

    def turn(do: Literal["gate", "serve", "stop", "retire"], seat: Seat, displaces: Sequence[Seat] = ()) -> Turn:
        return Turn(do, seat.name, seat.slot, seat.title, [each.slot for each in displaces])

    chosen = [seat for seat in seats if seat.name in settings.only or not settings.only]
    wanted = [seat for seat in chosen if seat.wanted]
    gates = [turn("gate", seat) for seat in wanted if settings.stage_only or _needs_gate(seat, models[seat.name])]
    if settings.stage_only:
        return Turns(gates, [])
    serving = [seat for seat in wanted if seat.settings.serves]
    serving.sort(key=lambda seat: (not _shrinks(seat, models[seat.name]), -models[seat.name].memory))
    going = [seat for seat in seats if not (seat.wanted and seat.settings.serves) and _is_out_there(seat)]
    in_the_way = {
        seat.slot: [other for other in going if _nodes_now(other) & models[seat.name].nodes.keys()]
        for seat in serving
        if _needs_gate(seat, models[seat.name])
    }
    early = {seat.slot: seat for found in in_the_way.values() for seat in found}
    stops = [turn("stop", seat) for seat in (*early.values(), *_sharing_a_repair(serving, models))]
    last = [turn("stop", seat) for seat in going if seat.slot not in early and seat in chosen]
    last += [turn("retire", seat) for seat in chosen if not seat.wanted]
    return Turns([*gates, *stops, *(turn("serve", seat, in_the_way.get(seat.slot, ())) for seat in serving)], last)
