from __future__ import annotations

DOCUMENTATION = """
module: _fabric
short_description: Begin or confirm a change of the fabric's netplan file
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import fabric
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "begin":
        return fabric.begin(given["change"], check_mode)
    return {} if check_mode else fabric.confirm()


if __name__ == "__main__":
    run_module(work, action={"choices": ["begin", "confirm"], "required": True}, change={"type": "dict"})
