"""Decide which model a name stands for, and whether a key may use it. It does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..gateway.haproxy_config import MAIN_KEY
from ..schema.decisions import Limits
from ..schema.json_values import Json
from .refusals import Refused, unavailable

DEFAULT = "default"  # the alias for a request that names no model


@dataclass(frozen=True)
class Model:
    name: str
    slot: str
    names: Sequence[str]  # the model's name and its aliases; none for spark_model, whose engine judges all names
    adapters: Sequence[str]
    also: Sequence[str]  # other accepted names, such as its Hub id
    replicas: Mapping[str, str]  # the address of each replica that the gateway has, by its lead
    ready: Sequence[str]  # the leads that take requests
    obstacle: str = ""  # why waiting for it is in vain; it completes "The model ..."
    is_unloaded: bool = False  # a request has the cluster load it
    places: int = 256  # the sequences that one replica runs at once

    @property
    def listed(self) -> list[str]:
        return [name for name in (*self.names, *self.adapters) if not name.endswith("*")]

    @property
    def is_available(self) -> bool:
        return bool(self.ready) or not self.obstacle

    def matched_length(self, name: str) -> int:
        """Return the length of the longest alias that ends in * and covers a name, or 0."""
        return max((len(each) for each in self.names if each[-1] == "*" and name.startswith(each[:-1])), default=0)


@dataclass(frozen=True)
class Catalogue:
    models: Sequence[Model]
    keys: Mapping[str, Sequence[str]]  # the models that each key may use
    limits: Mapping[str, Limits] = field(default_factory=dict)  # of each key that can make a model work
    wait: float = 0  # spark_api_wait

    def allowed(self, key: str) -> list[Model]:
        return [model for model in self.models if model.name in self.keys.get(key, ())]

    def of_slot(self, slot: str) -> Model | None:
        return next((model for model in self.models if model.slot == slot), None)

    def is_shared(self, model: Model) -> bool:
        """Tell whether more than one key can make a model work."""
        return sum(model.name in self.keys.get(key, ()) for key in self.limits) > 1

    def passes_anything(self, key: str) -> bool:
        """Tell whether a body that cannot be read goes to the engine all the same. No limit or choice depends on it."""
        return key == MAIN_KEY and len(self.models) == 1

    def _choices(self, key: str) -> str:
        names = dict.fromkeys(name for model in self.allowed(key) for name in model.listed)
        return f"The models are: {', '.join(names)}."

    def refusal(self, key: str, model: Model, why: str) -> Refused:
        """Return the error for a model that takes no request, with the key's models that do."""
        others = [each.name for each in self.allowed(key) if each is not model and not each.obstacle]
        serving = f"These serve: {', '.join(others)}." if others else "No other model serves."
        return unavailable(f"The model `{model.name}` {why}. {serving}", model.name)

    def _default_model(self, key: str, lead: str | None) -> Model:
        """Return the model for a request that names none: the only one, the default, or the one in the first slot."""
        allowed = self.allowed(key)
        usable = [model for model in allowed if (model.is_available if lead is None else lead in model.replicas)]
        running = [model for model in usable if not model.is_unloaded]
        preferred = [model for model in usable if DEFAULT in model.names] or [m for m in usable if not m.slot]
        if chosen := preferred or [each[0] for each in (running, usable) if len(each) == 1]:
            return min(chosen, key=_rank)
        if not usable and lead is not None:
            raise Refused(404, "unknown_replica", "No replica is led by a node of that name.")
        if len(allowed) == 1:
            return allowed[0]
        if not usable:
            raise unavailable("No model serves.")
        how = "Name a model in the body, in the query as ?model=NAME, or in the header X-Model."
        raise Refused(400, "model_required", f"{how} {self._choices(key)}")

    def _meant(self, name: str) -> list[Model]:
        named = [model for model in self.models if name in model.listed] or [m for m in self.models if name in m.also]
        if named or len(self.models) == 1:  # the only model's engine may know further names, such as of a new adapter
            return named or [*self.models]
        longest = max(model.matched_length(name) for model in self.models)
        return [model for model in self.models if model.matched_length(name) == longest > 0]

    def choose(self, key: str, name: str, lead: str | None = None) -> Model:
        """Return the model for a request. `name` may be empty, and `lead` is the node whose metrics are asked for."""
        if not name:
            return self._default_model(key, lead)
        if not (meant := self._meant(name)):
            raise Refused(404, "model_not_found", f"The model `{name}` does not exist. {self._choices(key)}")
        if not (allowed := [model for model in meant if model.name in self.keys.get(key, ())]):
            raise Refused(
                403, "model_not_allowed", f"This key may not use `{name}`. {self._choices(key)}", meant[0].name
            )
        return min(allowed, key=_rank)


def _rank(model: Model) -> tuple[bool, bool, bool]:
    """Order the models of one name: one that answers, one that is starting, one that can be loaded."""
    return not model.ready, bool(model.obstacle), model.is_unloaded


def is_own_name(model: Model, asked: str) -> bool:
    """Tell whether we have given the model this name, so that its engine may not know it."""
    return asked in (*model.names, *model.also) or (asked not in model.adapters and bool(model.matched_length(asked)))


def name_for_engine(model: Model, asked: str, cards: Mapping[str, Json]) -> str:
    """Return a name that all the model's replicas know: `asked`, unless they were started without it."""
    if asked in cards or not is_own_name(model, asked):
        return asked
    otherwise = asked if asked in (*model.names, *model.also) else model.name
    return next((name for name, card in cards.items() if not card.get("parent")), otherwise)


def listing(model: Model, cards: Mapping[str, Json]) -> list[Json]:
    """Return a model's entries for /v1/models, with what its engine says of it."""
    plain = {"object": "model", "created": 0, "owned_by": "vllm"}
    loaded_adapters = [name for name, card in cards.items() if card.get("parent")]
    names = dict.fromkeys([*model.listed, *loaded_adapters] if model.names else cards or [model.name])
    return [plain | cards.get(name_for_engine(model, name, cards), {}) | {"id": name} for name in names]
