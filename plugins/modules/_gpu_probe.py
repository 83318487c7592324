from __future__ import annotations

DOCUMENTATION = """
module: _gpu_probe
short_description: Start the GPU probe, or collect its result
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import gpu_probe
from ..module_utils._node.entry import run_module
from ..module_utils._node.errors import NodeError
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "collect":
        return {"result": gpu_probe.collect()}
    if not given["request"] or not given["script"]:
        raise NodeError("Starting the GPU probe takes a request and a script.")
    gpu_probe.start(given["request"], given["script"])
    return {}


if __name__ == "__main__":
    run_module(work, action={"required": True, "choices": ["start", "collect"]}, request={"type": "dict"}, script={})
