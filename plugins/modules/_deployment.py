from __future__ import annotations

DOCUMENTATION = """
module: _deployment
short_description: Take one step of an activation on a node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import run_lock
from ..module_utils._node.entry import run_module
from ..module_utils._node.steps import STEPS
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if check_mode and given["step"] != "survey":
        return {"changed": True}
    if given["lock"] and not check_mode:
        run_lock.require(**given["lock"])
    return STEPS[given["step"]](given["request"])


if __name__ == "__main__":
    run_module(
        work,
        step={"choices": list(STEPS), "required": True},
        request={"type": "dict", "required": True},
        lock={"type": "dict"},
    )
