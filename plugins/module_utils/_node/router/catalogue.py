"""Decide which model a name stands for, and whether a key may use it. It does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..schema.json_values import Json

DEFAULT = "default"  # the alias for a request that names no model


class Refused(Exception):
    """A request that the router answers itself, with an error in OpenAI's form."""

    def __init__(self, status: int, code: str, message: str, model: str = "") -> None:
        super().__init__(message)
        self.status, self.model = status, model
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code}}


@dataclass(frozen=True)
class Model:
    name: str
    slot: str
    names: Sequence[str]  # the model's name and its aliases
    adapters: Sequence[str]
    also: Sequence[str]  # other accepted names, such as its Hub id
    replicas: Mapping[str, str]  # the address of each replica that the gateway has, by its lead
    held: bool  # whether all its replicas are held

    @property
    def listed(self) -> list[str]:
        return [*self.names, *self.adapters]


@dataclass(frozen=True)
class Catalogue:
    models: Sequence[Model]
    keys: Mapping[str, Sequence[str]]  # the models that each key may use

    def usable(self, key: str) -> list[Model]:
        """Return the models that a key may use and that the gateway has replicas of."""
        return [model for model in self.models if model.replicas and self._may_use(key, model)]

    def _may_use(self, key: str, model: Model) -> bool:
        return model.name in self.keys.get(key, ())

    def _choices(self, key: str) -> str:
        names = dict.fromkeys(name for model in self.models if self._may_use(key, model) for name in model.listed)
        return f"The models are: {', '.join(names)}."

    def _default_model(self, key: str, lead: str | None) -> Model:
        """Return the model for a request that names none: the only one, the default, or the one in the first slot."""
        usable = [model for model in self.usable(key) if lead is None or lead in model.replicas]
        preferred = [model for model in usable if DEFAULT in model.names] or [m for m in usable if not m.slot]
        if len(usable) == 1 or preferred:
            return (preferred or usable)[0]
        if not usable and lead is not None:
            raise Refused(404, "unknown_replica", "No replica is led by a node of that name.")
        if not usable:
            raise Refused(503, "service_unavailable", "No model is ready. Try again shortly.")
        how = "Name a model in the body, in the query as ?model=NAME, or in the header X-Model."
        raise Refused(400, "model_required", f"{how} {self._choices(key)}")

    def choose(self, key: str, name: str, lead: str | None = None) -> Model:
        """Return the model for a request. `name` may be empty, and `lead` is the node whose metrics are asked for."""
        if not name:
            return self._default_model(key, lead)
        meant = [model for model in self.models if name in model.listed] or [m for m in self.models if name in m.also]
        if not meant:
            raise Refused(404, "model_not_found", f"The model `{name}` does not exist. {self._choices(key)}")
        allowed = [model for model in meant if self._may_use(key, model)]
        if not allowed:
            raise Refused(
                403, "model_not_allowed", f"This key may not use `{name}`. {self._choices(key)}", meant[0].name
            )
        model = min(allowed, key=lambda model: (not model.replicas, model.held))
        if not model.replicas:
            raise Refused(503, "service_unavailable", f"The model `{name}` is not serving now.", model.name)
        return model


def name_for_engine(model: Model, asked: str, cards: Mapping[str, Json]) -> str:
    """Return a name that all the model's replicas know: `asked`, unless that name was added after they started."""
    if not asked or not cards or asked in cards or asked in model.adapters:
        return asked
    return next((name for name, card in cards.items() if not card.get("parent")), asked)


def listing(model: Model, cards: Mapping[str, Json]) -> list[Json]:
    """Return a model's entries for /v1/models, with what its engine says of it."""
    plain = {"object": "model", "created": 0, "owned_by": "vllm"}
    return [plain | cards.get(name_for_engine(model, name, cards), {}) | {"id": name} for name in model.listed]
