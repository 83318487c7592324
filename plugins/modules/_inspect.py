from __future__ import annotations

DOCUMENTATION = """
module: _inspect
short_description: Read a node's state, its latest log lines, or all that the doctor needs
description: Private to gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json
from pathlib import Path

from ..module_utils._node.base import models, scrub
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.diagnostics import doctor_collect, log_tail, program_version, status
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    hidden = json.loads(given["hidden"])
    serials = [*scrub.machine_serials(Path("/")), *scrub.gpu_serials()] if given["read"] == "case" else []
    scrubber = scrub.on_node([*hidden["secrets"], *serials], hidden["variables"])
    if given["read"] == "status":
        found = models.by_name(status.observe, given["models"]) | {"others": models.others(given["models"])}
        return {"found": scrubber.value(found) | {"deployed_by": program_version.read()}}
    if given["read"] == "logs":
        return {"found": doctor_collect.pack(log_tail.fetch(given["request"], scrubber))}
    return {
        "found": doctor_collect.pack(
            models.by_name(lambda slot: doctor_collect.collect(slot, scrubber), ["", *given["models"]])
        )
    }


if __name__ == "__main__":
    run_module(
        work,
        read={"choices": ["status", "logs", "case"], "required": True},
        request={"type": "dict"},
        models={"type": "list", "default": []},
        hidden={"type": "str", "required": True, "no_log": True},
    )
