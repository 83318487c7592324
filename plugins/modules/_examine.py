from __future__ import annotations

DOCUMENTATION = """
module: _examine
short_description: Look closely at a node, or at a release before it is activated
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import examine
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    request = given["request"]
    if given["gate"]:
        return {"found": examine.gate(request["release"], request["target"], request.get("rehearsal"))}
    return {"found": examine.examine(request)}


if __name__ == "__main__":
    run_module(work, request={"type": "dict", "required": True}, gate={"type": "bool", "default": False})
