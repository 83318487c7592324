"""Choose the API keys, the engine key and Ray's token when the nodes disagree, and report the changes."""

from __future__ import annotations

import hmac
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ....module_utils._node.base.credentials import NAMED, Held
from ....module_utils._node.gateway.haproxy_config import MAIN_KEY, fingerprint
from ....module_utils._node.schema import decisions
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json, digest
from ..config import models
from ..config.settings import Settings

_TITLES = {"api_key": "The API key", "engine_key": "The engine key", "ray_token": "Ray's token"}
_INNER = ("engine_key", "ray_token")  # which no client has
_NOT_HELD = Held(value="", lineage=[], written=0)
_ENGINE_KEY_IN_USE = (
    "The engine key cannot change while the model runs: the gateway sends one key to all replicas, and those that had "
    "not yet restarted would refuse every request. No secret was changed. Run stop.yml and then site.yml; or, if you "
    "asked for this with /etc/gb10/engine-key.rotate, delete that file to keep the key."
)


@dataclass(frozen=True)
class Copy:
    """One node's copy of a key. `cluster` lists the nodes of that node's deployment."""

    node: str
    value: str
    lineage: list[str]
    recorded: bool  # False if the node's record does not know the value: it was damaged, or edited by hand
    written: float
    cluster: Sequence[str]

    def replaces(self, other: Copy) -> bool:
        return other.lineage[-1] in self.lineage[:-1] and len(self.lineage) > len(other.lineage)

    def went_on_without(self, other: Copy) -> bool:
        return self.node in other.cluster and bool(self.cluster) and other.node not in self.cluster


@dataclass(frozen=True)
class Choice:
    value: str
    lineage: list[str]
    cause: str  # why the cluster's key changes; empty if it stays, or if there was none before
    behind: list[str]  # the nodes whose key differed from the chosen one


@dataclass(frozen=True)
class Keys:
    choices: Mapping[str, Choice]
    refusal: str = ""
    revoked: Sequence[str] = ()

    def for_nodes(self) -> Json:
        if self.refusal:
            return {"refusal": self.refusal}
        lineage = {name: choice.lineage for name, choice in self.choices.items()}
        return {**{name: choice.value for name, choice in self.choices.items()}, "lineage": lineage}

    def changing(self) -> list[str]:
        return [name for name, choice in self.choices.items() if choice.cause]

    def news(self) -> list[str]:
        lines = []
        for name, choice in self.choices.items():
            title = _TITLES.get(name) or f"The key {name.removeprefix(NAMED)}"
            shows = "gb10 endpoint" if name in _TITLES else f"gb10 endpoint --for {name.removeprefix(NAMED)}"
            clients = f" The old one stops working; `{shows}` shows the new one." * (name not in _INNER)
            if choice.cause:
                lines.append(f"{title} changes, because {choice.cause}.{clients}")
            elif choice.behind:
                nodes = ", ".join(choice.behind)
                lines.append(f"{title} on {nodes} is not the cluster's current one, which takes its place.")
        return lines + [f"The key {name} is revoked." for name in self.revoked]


def _copy(node: str, held: Held, cluster: Sequence[str]) -> Copy:
    lineage, own = held["lineage"], digest(held["value"])
    if own in lineage:  # not the last entry if the power failed between writing the record and writing the key
        lineage = lineage[: len(lineage) - lineage[::-1].index(own)]
    return Copy(node, held["value"], lineage or [own], not lineage or own in lineage, held["written"], cluster)


def _newest(copies: Sequence[Copy]) -> Copy | None:
    """Return the authoritative copy, or None if all remaining values were replaced. The head's copy comes first."""
    current = [copy for copy in copies if copy.value and not any(other.replaces(copy) for other in copies)]

    def rank(copy: Copy) -> tuple[bool, bool, int, float]:
        stayed = not any(other.went_on_without(copy) for other in copies)
        cut_short = any(other.value != copy.value and other.value.startswith(copy.value) for other in current)
        holders = sum(other.value == copy.value for other in current)
        # The time of writing is the last tie-breaker, and never favours a node from another cluster.
        written = copy.written if copy.node in current[0].cluster else 0
        return stayed, copy.recorded and not cut_short, holders, written

    return max(current, key=rank, default=None)


def _choose(copies: Sequence[Copy], dead: Container[str], fresh: str, wanted: str | None, why: str) -> Choice:
    """Choose one key's value. If `wanted` is given, the key must take that value, for the reason `why`."""
    newest = _newest([replace(copy, value="") if fingerprint(copy.value) in dead else copy for copy in copies])
    earlier = [copy for copy in copies if copy.value]
    value = wanted or (newest.value if newest else fresh)
    lineage = newest.lineage if newest else max((copy.lineage for copy in copies), key=len) if earlier else []
    changes = value != newest.value if newest else bool(earlier)
    return Choice(
        value,
        lineage if lineage[-1:] == [digest(value)] else [*lineage, digest(value)],
        (why or "no node has the current one") if changes else "",
        [copy.node for copy in earlier if copy.value != value],
    )


def of_inventory(settings: Settings) -> dict[str, str | None]:
    """Return the keys that the inventory names, each with its value, or None if the inventory gives no value."""
    return {"api_key": settings.api_key} | {NAMED + name: key.value for name, key in settings.api_keys.items()}


def rules(settings: Settings) -> dict[str, Json]:
    """Return the `access` of each API key, its `models` unless it may use all, and its `limits` if it has any."""
    return {MAIN_KEY: {"access": "main", "models": None}} | {
        name: {
            "access": key.access,
            "models": models.allowed(settings, name) if key.models and settings.entries else None,
            **({"limits": key.limits} if key.limits else {}),
        }
        for name, key in settings.api_keys.items()
    }


def gateway_names(names: Iterable[str]) -> dict[str, str]:
    """Return the name that a gateway knows for each API key among these keys."""
    return {
        name: MAIN_KEY if name == "api_key" else name.removeprefix(NAMED)
        for name in names
        if name == "api_key" or name.startswith(NAMED)
    }


def _api_keys(values: Mapping[str, str | None]) -> dict[str, str]:
    """Return the SHA-256 of each API key among these values, by the name that a gateway knows."""
    names = gateway_names(values)
    return {names[name]: fingerprint(value) for name, value in values.items() if value and name in names}


def revoked_in_inventory(settings: Settings) -> list[str]:
    """Return the keys to which the inventory gives a value that the cluster has revoked."""
    revoked = decisions.under(settings.memory.decisions, decisions.REVOKED)
    return [name for name, sha256 in _api_keys(of_inventory(settings)).items() if sha256 in revoked]


def decided(settings: Settings, chosen: Keys, found: Mapping[str, Json]) -> Json:
    """Return the decisions that accept the chosen API keys, and revoke all that the cluster had in their place."""
    known, now = settings.memory.decisions, _api_keys({name: each.value for name, each in chosen.choices.items()})
    before = [(name, rule["sha256"]) for name, rule in decisions.accepted_keys(known).items()]
    for node in settings.names:
        before += _api_keys({name: held["value"] for name, held in found[node]["held"].items()}).items()
    revoked = {sha256: name for name, sha256 in before} | dict.fromkeys(now.values())
    table = {name: rule | {"sha256": now[name]} for name, rule in rules(settings).items()}
    return {decisions.KEYS: table} | {decisions.REVOKED + sha256: name for sha256, name in revoked.items()}


def present(held: Mapping[str, Mapping[str, Held]], known: decisions.Decisions) -> dict[str, Held]:
    """Return the cluster's present copy of each key, from those that the nodes hold."""
    dead, found = decisions.under(known, decisions.REVOKED), {}
    for name in dict.fromkeys(name for keys in held.values() for name in keys):
        copies = [_copy(node, keys[name], ()) for node, keys in held.items() if name in keys]
        if newest := _newest([copy for copy in copies if fingerprint(copy.value) not in dead]):
            found[name] = Held(value=newest.value, lineage=newest.lineage, written=newest.written)
    return found


def outdated(keys: Mapping[str, Held], known: decisions.Decisions) -> list[str]:
    """Return the API keys that the cluster accepts, and whose values are not among these."""
    values = _api_keys({name: held["value"] for name, held in keys.items()})
    return [name for name, rule in decisions.accepted_keys(known).items() if values.get(name) != rule["sha256"]]


def are_settled(settings: Settings, facts: Mapping[str, Facts], departed: Sequence[str]) -> bool:
    """Tell whether all nodes have the same keys and know what each may do, and no key has to be replaced."""
    accepted = decisions.accepted_keys(settings.memory.decisions)
    known = {name: {key: each for key, each in rule.items() if key != "sha256"} for name, rule in accepted.items()}
    first, *others = {node["setup"].get("keys_id") for node in facts.values()}
    return bool(first) and not others and not departed and known == rules(settings)


def choose(settings: Settings, found: Mapping[str, Json], departed: Sequence[str] = ()) -> Keys:
    """Choose the keys that all nodes get. `found` has each node's current keys and freshly generated candidates."""
    found = {name: found[name] for name in settings.names}  # the head first
    choices, fresh = {}, dict(next(iter(found.values()))["fresh"])
    given, dead = of_inventory(settings), decisions.under(settings.memory.decisions, decisions.REVOKED)
    # Derive new keys from one seed, so that every node's task computes the same ones.
    fresh |= {
        name: f"gb10-{hmac.digest(fresh['seed'].encode(), name.encode(), 'sha256').hex()[:48]}"
        for name in given
        if name not in fresh
    }
    for name in {**_TITLES, **given}:
        wanted, why = None, ""
        if given.get(name):
            wanted, why = (
                given[name],
                "spark_api_key is another one" if name in _TITLES else "the inventory has another",
            )
        elif asking := [node for node, has in found.items() if name in has["rotate"]]:
            file = name.replace("_", "-") if name in _TITLES else name
            wanted, why = fresh[name], f"{file}.rotate on {asking[0]} asks for that"
        elif name == "ray_token" and departed:  # a Ray worker that has left would join again, and be given a rank
            wanted, why = fresh[name], f"the cluster goes on without {', '.join(departed)}"
        copies = [_copy(node, has["held"].get(name, _NOT_HELD), has["cluster"]) for node, has in found.items()]
        choices[name] = _choose(copies, () if name in _INNER else dead, fresh[name], wanted, why)
    serving = any("vllm-serve" in has["running"] for has in found.values())
    refusal = _ENGINE_KEY_IN_USE if serving and choices["engine_key"].value == fresh["engine_key"] else ""
    if settings.left_alone and (inner := [name for name in _INNER if choices[name].cause]):
        refusal = (
            f"{_TITLES[inner[0]]} cannot change while {', '.join(settings.left_alone)} is away or lent, although "
            f"{choices[inner[0]].cause}. No secret was changed. Run again with all nodes."
        )
    revoked = {name.removeprefix(NAMED) for has in found.values() for name in has["held"] if name not in choices}
    return Keys(choices, refusal, sorted(revoked))
