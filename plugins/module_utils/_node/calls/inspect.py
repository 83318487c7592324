"""Read a node's state, its latest log lines, or all that the doctor needs. The secrets in `hidden` are blanked."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..base import scrub
from ..base.models import by_name, others
from ..diagnostics import doctor_collect, log_tail, program_version
from ..diagnostics.status import observe
from ..schema.json_values import Json
from . import decisions


def _scrubber(hidden: str, serials: Sequence[str] = ()) -> scrub.Scrubber:
    given = json.loads(hidden)
    return scrub.on_node([*given["secrets"], *serials], given["variables"])


def status(_: bool, hidden: str, models: list[str]) -> Json:
    found = _scrubber(hidden).value(by_name(observe, models) | {"others": others(models)})
    return {"found": found | {"deployed_by": program_version.read(), "recalled": decisions.public()}}


def logs(_: bool, hidden: str, request: Json) -> Json:
    return {"found": doctor_collect.pack(log_tail.fetch(request, _scrubber(hidden)))}


def case(_: bool, hidden: str, models: list[str]) -> Json:
    """Collect everything that the doctor needs from this node."""
    scrubber = _scrubber(hidden, [*scrub.machine_serials(Path("/")), *scrub.gpu_serials()])
    return {"found": doctor_collect.pack(by_name(lambda slot: doctor_collect.collect(slot, scrubber), ["", *models]))}
