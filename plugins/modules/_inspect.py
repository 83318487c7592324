from __future__ import annotations

DOCUMENTATION = """
module: _inspect
short_description: Read a node's state, its latest log lines, or all that the doctor needs
description: Private to gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json
from pathlib import Path

from ..module_utils._node import casefile, log_tail, scrub, status
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    secrets = [*json.loads(given["hidden"])["secrets"], *scrub.node_secrets()]
    if given["read"] == "status":
        return {"found": scrub.Scrubber(secrets).value(status.observe())}
    if given["read"] == "logs":
        return {"found": casefile.pack(log_tail.fetch(given["request"], scrub.Scrubber(secrets)))}
    serials = [*scrub.machine_serials(Path("/")), *scrub.gpu_serials()]
    return {"found": casefile.pack(casefile.collect(scrub.Scrubber([*secrets, *serials])))}


if __name__ == "__main__":
    run_module(
        work,
        read={"choices": ["status", "logs", "case"], "required": True},
        request={"type": "dict"},
        hidden={"type": "str", "required": True, "no_log": True},
    )
