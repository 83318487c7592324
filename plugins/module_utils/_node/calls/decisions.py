"""Read and write what the cluster remembers."""

import contextlib
from collections.abc import Sequence

from ..base import models, remembered, restored
from ..base.errors import NodeError
from ..base.store import read_json
from ..engine import inventories
from ..gateway import routing
from ..rollout import change_note
from ..schema import paths
from ..schema.decisions import LENT, MISSED, SERVE, Decisions, none, only
from ..schema.facts import Recalled
from ..schema.json_values import Json
from ..schema.slots import FIRST
from ..schema.step_records import LOAD

_UNREADABLE = (NodeError, OSError, KeyError, TypeError, ValueError)


def public() -> Recalled:
    """Return what a report may show. A file that cannot be read is left out, so that a node can still be looked at."""
    found = Recalled(decisions=none(), members=[], routed=[])
    with contextlib.suppress(*_UNREADABLE):
        found["decisions"] = only(remembered.read(), SERVE, LENT, MISSED)
        slots = models.slots_in_use()
        found["members"] += (read_json(paths.METRICS_SETTINGS) or {}).get("nodes", ())
        found["members"] += models.from_all(
            lambda slot: (read_json(slot.own(paths.DEPLOYMENT)) or {}).get("cluster", ())
        )
        names = {slot: label["name"] for slot in slots if (label := models.label(slot))}
        found["routed"] = [name for slot, name in names.items() if routing.addresses(slot)]
        if FIRST not in names and routing.addresses(FIRST) and (deployment := read_json(paths.DEPLOYMENT)):
            found["unnamed"] = deployment["model"]["name"]
        found["has_run"] = [name for slot, name in names.items() if slot.own(paths.HISTORY).exists()]
        if (note := change_note.of_swap().read()) and note.intent == LOAD and note.state == "open":
            found["loading"] = [name for slot, name in names.items() if slot.name in note.newcomers]
    return found


def recalled(with_files: bool = False) -> Recalled:
    found = public()
    found["decisions"], found["inventories"] = remembered.read(), inventories.read(with_files)
    return found


def read(_: bool, only_looks: bool = False) -> Json:
    with contextlib.suppress(*_UNREADABLE * only_looks):
        return {"recalled": recalled()}
    return {"recalled": public()}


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
