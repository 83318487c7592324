"""Read and write what the cluster remembers."""

from collections.abc import Sequence

from ..base import models, remembered, restored
from ..base.store import read_json
from ..engine import inventories
from ..gateway import routing
from ..schema import paths
from ..schema.decisions import LENT, MISSED, SERVE, Decisions, only
from ..schema.facts import Recalled
from ..schema.json_values import Json


def recalled(with_files: bool = False) -> Recalled:
    slots = models.slots_in_use()
    deployed = [name for slot in slots for name in (read_json(slot.own(paths.DEPLOYMENT)) or {}).get("cluster", ())]
    return Recalled(
        decisions=remembered.read(),
        members=list(dict.fromkeys([*(read_json(paths.METRICS_SETTINGS) or {}).get("nodes", ()), *deployed])),
        routed=[label["name"] for slot in slots if routing.addresses(slot) and (label := models.label(slot))],
        inventories=inventories.read(with_files),
    )


def public() -> Recalled:
    """Return what a report may show."""
    found = recalled()
    found["decisions"], found["inventories"] = only(found["decisions"], SERVE, LENT, MISSED), None
    return found


def read(_: bool) -> Json:
    return {"recalled": recalled()}


def write(
    check_mode: bool,
    decisions: Decisions,
    inventory: Json | None = None,
    confirmed: Sequence[str] = (),
    is_complete: bool = False,
) -> Json:
    """Store decisions and the `inventory` that the run applies. `confirmed` has the slots that now run it."""
    if check_mode:
        return {}
    remembered.learn(decisions)
    if inventory:
        inventories.record(**inventory)
    if confirmed:
        inventories.confirm(confirmed)
    if is_complete:
        restored.forget()
    return {}
