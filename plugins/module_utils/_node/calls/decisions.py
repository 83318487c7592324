"""Read and write what the cluster remembers."""

from __future__ import annotations

from ..base import models, remembered
from ..base.store import read_json
from ..gateway import routing
from ..schema import paths
from ..schema.decisions import LENT, MISSED, SERVE, Decisions, only
from ..schema.facts import Recalled
from ..schema.json_values import Json


def recalled() -> Recalled:
    slots = models.slots_in_use()
    deployed = [name for slot in slots for name in (read_json(slot.own(paths.DEPLOYMENT)) or {}).get("cluster", ())]
    return Recalled(
        decisions=remembered.read(),
        members=list(dict.fromkeys([*(read_json(paths.METRICS_SETTINGS) or {}).get("nodes", ()), *deployed])),
        routed=[label["name"] for slot in slots if routing.addresses(slot) and (label := models.label(slot))],
    )


def public() -> Recalled:
    """Return what a report may show."""
    found = recalled()
    found["decisions"] = only(found["decisions"], SERVE, LENT, MISSED)
    return found


def read(_: bool) -> Json:
    return {"recalled": recalled()}


def write(check_mode: bool, decisions: Decisions) -> Json:
    remembered.learn(decisions, check_mode)
    return {}
