"""The order in which several models change, which of them make room, and which return after a failure. Pure.

A turn is one model's part in a run, and leaves the other models alone. Models are named by their slots.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..schema.step_records import LOAD, SwapNote

Action = Literal["gate", "stage", "serve", "stop", "resume", "retire"]


@dataclass(frozen=True)
class Turn:
    do: Action
    model: str
    slot: str
    title: str  # empty if there is no other model to tell it from


@dataclass(frozen=True)
class Model:
    """The facts about a model that decide its turns."""

    slot: str
    name: str
    title: str
    watchdog_port: int
    in_inventory: bool
    is_chosen: bool  # this run includes the model
    should_serve: bool
    nodes_now: list[str]  # where it runs, or would after a reboot
    nodes_deployed: list[str]
    nodes_wanted: list[str]
    has_route: bool
    needs_gate: bool
    memory: float = 0
    frees_memory: bool = False  # its change frees memory, which another model may be waiting for
    repairs: str | None = None  # the release that it runs from, if this run builds that again

    on_request: bool = False
    waits: bool = False  # for a node that is away or lent. It can stop, and otherwise stays as it is.

    def turn(self, do: Action) -> Turn:
        return Turn(do, self.name, self.slot, self.title)


@dataclass(frozen=True)
class Swap:
    """The models that a run is to serve, and the models that stop to make room for them."""

    displaces: dict[str, list[str]] = field(default_factory=dict)  # for each model that is to serve, those that stop
    newcomers: list[str] = field(default_factory=list)  # the keys of `displaces` that did not serve before

    @property
    def displaced(self) -> list[str]:
        return list(dict.fromkeys(slot for slots in self.displaces.values() for slot in slots))

    def without(self, slots: Collection[str]) -> "Swap":
        """Return the swap without these incoming models."""
        displaces = {slot: others for slot, others in self.displaces.items() if slot not in slots}
        return Swap(displaces, [slot for slot in self.newcomers if slot in displaces])

    def after_gates(self, refused: Collection[str]) -> "Swap":
        """Return the swap without the models that failed their gates. The models that they would displace stay."""
        staying = {other for slot in refused for other in self.displaces.get(slot, ())}
        left = self.without([*refused, *(slot for slot in self.newcomers if staying & {*self.displaces[slot]})])
        displaces = {slot: [each for each in others if each not in staying] for slot, others in left.displaces.items()}
        return Swap(displaces, left.newcomers)

    def displacing(self) -> "Swap":
        """Return the swap without the models that displace none."""
        return self.without([slot for slot, others in self.displaces.items() if not others])

    def joined(self, other: "Swap") -> "Swap":
        both = {slot: [*self.displaces.get(slot, ()), *others] for slot, others in other.displaces.items()}
        displaces = {slot: list(dict.fromkeys(others)) for slot, others in (self.displaces | both).items()}
        return Swap(displaces, list(dict.fromkeys(self.newcomers + other.newcomers)))

    def undo(self, failed: Collection[str]) -> tuple[list[str], list[str]]:
        """Return the models to stop and those to restart, so that every model displaced by a failed one returns."""
        undone = set(failed) & self.displaces.keys()
        while True:
            returning = {other for slot in undone for other in self.displaces[slot]}
            in_the_way = {slot for slot in self.newcomers if slot in returning or returning & {*self.displaces[slot]}}
            if in_the_way <= undone:
                stopping = [slot for slot in self.newcomers if slot in undone]
                return stopping, [slot for slot in self.displaced if slot in returning and slot not in stopping]
            undone |= in_the_way


@dataclass(frozen=True)
class Turns:
    models: dict[str, Model]  # by slot
    first: list[Turn]
    last: list[Turn]  # these follow only if no model has failed
    swap: Swap = field(default_factory=Swap)
    unfinished: Swap | None = None  # a swap whose run was cut off, and which this run ends; None if there is none


def _unfinished(note: SwapNote, models: Collection[str]) -> Swap:
    """Return an interrupted swap, or an empty one if only its note is left or a request had caused it."""
    if note.displaces.keys() <= {*note.accepted} or note.intent == LOAD:
        return Swap()
    displaces = {slot: [each for each in others if each in models] for slot, others in note.displaces.items()}
    return Swap(displaces, note.newcomers).without(displaces.keys() - {*models})


def plan(models: Sequence[Model], only_gates: bool, note: SwapNote | None) -> Turns:
    """Order the turns: gate what changes, stop what is in the way, serve the largest first, stop or remove the rest."""
    by_slot, chosen = {model.slot: model for model in models}, [model for model in models if model.is_chosen]
    unfinished = _unfinished(note, by_slot) if note and len(chosen) == len(models) and not only_gates else None
    if unfinished and any(by_slot[slot].waits and by_slot[slot].should_serve for slot in unfinished.displaces):
        unfinished = None  # its note stays for the run that has all of its nodes
    if len(models) == 1 and models[0].should_serve and not models[0].waits:
        return Turns(by_slot, [Turn("serve", models[0].name, models[0].slot, "")], [], unfinished=unfinished)

    def turns(do: Action, each: Sequence[Model]) -> list[Turn]:
        return [model.turn(do) for model in each]

    able = [model for model in chosen if model.in_inventory and not model.waits]
    gates = turns("gate", [model for model in able if only_gates or model.needs_gate])
    if only_gates:
        return Turns(by_slot, gates, [])
    serving = [model for model in able if model.should_serve]
    serving.sort(key=lambda model: (not model.frees_memory, -model.memory))
    # A model that an interrupted swap has stopped still counts as occupying its nodes.
    waiting = [slot for slot in unfinished.displaced if slot not in unfinished.newcomers] if unfinished else []
    taken = {each.slot: {*(each.nodes_deployed if each.slot in waiting else each.nodes_now)} for each in models}
    going = [model for model in models if not model.should_serve and (taken[model.slot] or model.has_route)]
    # A release's folder cannot change under a model, so all but the first that run from it stop before its repair.
    repairers = {model.repairs: model for model in reversed(serving)}
    displaces = {
        model.slot: [other.slot for other in going if model.needs_gate and taken[other.slot] & {*model.nodes_wanted}]
        + [model.slot] * bool(model.repairs and repairers[model.repairs] is not model)
        for model in serving
    }
    idle = [model.slot for model in serving if not model.has_route or (displaces[model.slot] and not model.nodes_now)]
    newcomers = [slot for slot in idle if slot not in waiting]
    swap = Swap(displaces, newcomers)
    last = turns("stop", [model for model in going if model.is_chosen and model.slot not in swap.displaced])
    last += turns("retire", [model for model in chosen if not model.in_inventory])
    is_overdue = any(m.waits and m.should_serve and not (m.has_route or m.nodes_deployed) for m in chosen)
    if is_overdue:
        last = []  # what a new model is to replace serves until that can start
    stops = turns("stop", [by_slot[slot] for slot in swap.displaced])
    unloaded = [model for model in able if model.on_request and not model.should_serve]
    gates += turns("stage", [model for model in unloaded if model not in going])
    last += turns("stage", [model for model in unloaded if model in going and not is_overdue])
    return Turns(by_slot, [*gates, *stops, *turns("serve", serving)], last, swap, unfinished)
