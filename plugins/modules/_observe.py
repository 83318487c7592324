from __future__ import annotations

DOCUMENTATION = """
module: _observe
short_description: Read a node in one pass
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json

from ..module_utils._node import observe
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    return {"facts": observe.observe(given["request"], json.loads(given["downloads"]), given["is_head"])}


if __name__ == "__main__":
    run_module(
        work,
        request={"type": "dict", "required": True},
        downloads={"no_log": True, "required": True},
        is_head={"type": "bool", "required": True},
    )
