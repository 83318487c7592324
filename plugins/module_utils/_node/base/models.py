"""Look up the slots in use on this node, and the slot of each model."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar, cast

from ..schema import paths, slots
from ..schema.deployments import ModelLabel
from ..schema.json_values import Json
from ..schema.slots import Slot
from .store import read_json

_T = TypeVar("_T")


def label(slot: Slot) -> ModelLabel | None:
    """Return a slot's label. A cluster that has only ever had spark_model has none."""
    return cast(ModelLabel | None, read_json(slot.own(paths.MODEL)))


def slots_in_use() -> list[Slot]:
    """Return the first slot, and each other that has a label or a deployment."""
    named = {
        path.stem.removeprefix(f"{file.stem}-")
        for file in (paths.MODEL, paths.DEPLOYMENT)
        for path in file.parent.glob(f"{file.stem}-*{file.suffix}")
    }
    return [slots.FIRST, *map(Slot, sorted(named))]


def other_slots(slot: Slot) -> list[Slot]:
    return [other for other in slots_in_use() if other != slot]


def slot_of(model: str) -> Slot:
    """Return a model's slot. `model` may also be the name of a slot."""
    first = (read_json(paths.MODEL) or {}).get("name")
    return slots.FIRST if model == first else Slot(slots.slot_name_for(model))


def from_all(read: Callable[[Slot], Iterable[_T]]) -> list[_T]:
    """Call `read` for every slot in use, and return the results as one list."""
    return [item for slot in slots_in_use() for item in read(slot)]


def by_name(read: Callable[[Slot], Json], names: Iterable[str]) -> Json:
    """Return, under `models`, what `read` gives for each of these models. The empty name stands for the first slot."""
    read_once = cache(read)
    return {"models": {name: read_once(slot_of(name)) for name in names}}


def others(names: Iterable[str]) -> list[str]:
    """Return the deployed models that are not among `names`. The name of spark_model is empty."""
    known = set(map(slot_of, names))
    deployed = {slot: read_json(slot.own(paths.DEPLOYMENT)) for slot in slots_in_use() if slot not in known}
    return [slot.name or document["model"]["served_as"] for slot, document in deployed.items() if document]
