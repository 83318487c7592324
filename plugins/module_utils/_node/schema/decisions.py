"""What the cluster remembers beside its inventory: a set of named entries, of which every node has a copy. Pure.

Two copies are merged entry by entry, and the later entry wins. So a node that was away catches up in any order.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NotRequired, TypedDict

from .shapes import UNCHECKED

SERVE = "serve"  # the `Choice` of `gb10 use`; None once it has ended
KEYS = "keys"  # each API key's `KeyRule`, by its name
# Each of these is followed by a name.
LENT = "lent/"  # a node: the interfaces of each neighbour that are cabled to it; None once it is reclaimed
MISSED = "missed/"  # a node: whether a run has gone on without it, and none has reached it since
REVOKED = "revoked/"  # a key's SHA-256: its name; None if the owner has allowed it again


class Choice(TypedDict):
    models: list[str]
    instead_of: list[str] | None  # the spark_serve that it replaces
    unproved_after: list[str] | None  # the models that served before, until the swap has succeeded


class Limits(TypedDict, total=False):
    priority: str  # high or low
    max_concurrent: int
    tokens_per_day: int
    expires: str  # the last day, in UTC, as YYYY-MM-DD


class KeyRule(TypedDict):
    sha256: str
    access: str  # main, api or metrics
    models: list[str] | None  # None for all
    limits: NotRequired[Limits]


class Entry(TypedDict):
    value: Annotated[Any, UNCHECKED]
    time: float
    by: str


class Decisions(TypedDict):
    cluster: str  # an id, which keeps a node that comes from another cluster from deciding for this one
    entries: dict[str, Entry]


def none() -> Decisions:
    return Decisions(cluster="", entries={})


def merged(copies: Iterable[Decisions]) -> Decisions:
    """Return the latest of each entry, from the copies that are of the same cluster as most, or as the first."""
    copies = [copy for copy in copies if copy["cluster"]]
    clusters = [copy["cluster"] for copy in copies]
    cluster = max(clusters, key=clusters.count, default="")
    entries = [each for copy in copies if copy["cluster"] == cluster for each in copy["entries"].items()]
    return Decisions(cluster=cluster, entries=dict(sorted(entries, key=lambda each: (each[1]["time"], each[1]["by"]))))


def value(known: Decisions, name: str) -> Any:
    return known["entries"][name].get("value") if name in known["entries"] else None


def under(known: Decisions, prefix: str) -> dict[str, Any]:
    """Return the values that are set under a prefix, by the rest of their names."""
    found = {name.removeprefix(prefix): value(known, name) for name in known["entries"] if name.startswith(prefix)}
    return {name: each for name, each in sorted(found.items()) if each is not None}


def accepted_keys(known: Decisions) -> dict[str, KeyRule]:
    """Return the keys that a gateway accepts. A run that saw only outdated nodes may have listed a revoked one."""
    revoked = under(known, REVOKED)
    return {name: rule for name, rule in (value(known, KEYS) or {}).items() if rule["sha256"] not in revoked}


def only(known: Decisions, *prefixes: str) -> Decisions:
    entries = {name: entry for name, entry in known["entries"].items() if name.startswith(prefixes)}
    return Decisions(cluster=known["cluster"], entries=entries)


def decide(known: Decisions, values: Mapping[str, Any], by: str, now: float) -> Decisions:
    """Return the decisions with these values. A new entry is later than all known ones, whatever the clock says."""
    now = max([now, *(entry["time"] + 0.001 for entry in known["entries"].values())])
    new = {name: Entry(value=each, time=now, by=by) for name, each in values.items() if each != value(known, name)}
    return Decisions(cluster=known["cluster"], entries=known["entries"] | new)
