from __future__ import annotations

DOCUMENTATION = """
module: _safeguards
short_description: Keep the journal on disk, and turn earlyoom and the GPU's clock cap on or off
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json

from ..module_utils._node import safeguards
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    apt = safeguards.Apt(given["lock_timeout"], json.loads(given["proxies"]))
    return safeguards.apply(given["earlyoom"], given["clock_limit"], apt, check_mode)


if __name__ == "__main__":
    run_module(
        work,
        earlyoom={"type": "bool", "required": True},
        clock_limit={"type": "int"},
        lock_timeout={"type": "int", "required": True},
        proxies={"no_log": True, "required": True},
    )
