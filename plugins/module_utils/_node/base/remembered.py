"""This node's copy of the cluster's decisions."""

from __future__ import annotations

from ..schema import decisions, paths
from ..schema.decisions import Decisions
from .store import exclusive, flush, read_json, write_json


def read() -> Decisions:
    found = read_json(paths.DECISIONS)
    return Decisions(cluster=found["cluster"], entries=found["entries"]) if found else decisions.none()


def lent() -> dict[str, dict[str, list[str]]]:
    return decisions.under(read(), decisions.LENT)


def has_news_for(known: Decisions) -> bool:
    """Tell whether this node has a decision that `known` lacks."""
    return decisions.merged([known, read()]) != known


def learn(known: Decisions) -> None:
    """Add decisions to this node's, or replace those of another cluster."""
    if decisions.merged([known, own := read()]) != own:
        paths.STATE.mkdir(0o755, exist_ok=True)
        with exclusive(paths.STATE):
            write_json(paths.DECISIONS, decisions.merged([known, read()]), 0o600)
            flush(paths.STATE)
