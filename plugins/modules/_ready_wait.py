from __future__ import annotations

DOCUMENTATION = """
module: _ready_wait
short_description: Wait until the model answers
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import readiness
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    return readiness.wait(given["units"], given["watch"], given["timeout"], seconds=8)


if __name__ == "__main__":
    run_module(
        work,
        units={"type": "list", "elements": "str", "required": True},
        watch={"type": "dict", "required": True},
        timeout={"type": "int", "required": True},
    )
