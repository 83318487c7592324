from __future__ import annotations

DOCUMENTATION = """
module: _deployment
short_description: Compare, stop, switch or start a node's units
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import deployment
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "compare":
        return deployment.compare(given["wanted"], given["units"])
    if check_mode:
        return {"changed": True}
    if given["action"] == "switch":
        return deployment.switch(given["wanted"], given["units"])
    return (deployment.stop if given["action"] == "stop" else deployment.start)(given["units"])


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["compare", "stop", "switch", "start"], "required": True},
        units={"type": "list", "elements": "str", "required": True},
        wanted={"type": "dict"},
    )
