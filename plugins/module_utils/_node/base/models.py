"""The slots that are in use on this node, and which model has which."""

from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from ..schema import paths, slots
from ..schema.deployments import ModelLabel
from ..schema.json_values import Json
from .store import read_json

_T = TypeVar("_T")


def label() -> ModelLabel | None:
    """Return the label of the selected slot. A cluster that has only ever had spark_model has none."""
    return cast(ModelLabel | None, read_json(slots.own(paths.MODEL)))


def slots_in_use() -> list[str]:
    """Return the first slot, and each other that has a label or a deployment."""
    named = {
        path.stem.removeprefix(f"{file.stem}-")
        for file in (paths.MODEL, paths.DEPLOYMENT)
        for path in file.parent.glob(f"{file.stem}-*{file.suffix}")
    }
    return [slots.FIRST, *sorted(named)]


def slot_of(model: str) -> str:
    """Return a model's slot. A slot's own name stands for itself."""
    first = (read_json(paths.MODEL) or {}).get("name")
    return slots.FIRST if model == first else slots.called_after(model)


def in_slots(work: Callable[[], _T], chosen: Iterable[str] | None = None) -> dict[str, _T]:
    """Call `work` in the chosen slots, or in all that are in use, and return its results by slot."""
    results = {}
    for slot in slots_in_use() if chosen is None else chosen:
        with slots.using(slot):
            results[slot] = work()
    return results


def from_all(read: Callable[[], Iterable[_T]]) -> list[_T]:
    """Return all that `read` lists in any slot."""
    return [item for found in in_slots(lambda: list(read())).values() for item in found]


def by_name(read: Callable[[], Json], names: Iterable[str]) -> Json:
    """Return what `read` gives in the first slot, and under `models` what it gives for each of these models."""
    wanted = {name: slot_of(name) for name in names}
    found = in_slots(read, dict.fromkeys([slots.FIRST, *wanted.values()]))
    return found[slots.FIRST] | ({"models": {name: found[slot] for name, slot in wanted.items()}} if wanted else {})


def others(names: Iterable[str]) -> list[str]:
    """Return the deployed models that are not among `names`. The name of spark_model is empty."""
    known = set(map(slot_of, names))
    deployed = in_slots(lambda: read_json(slots.own(paths.DEPLOYMENT)), sorted({*slots_in_use()} - known))
    return [slot or document["model"]["served_as"] for slot, document in deployed.items() if document]
