from __future__ import annotations

DOCUMENTATION = """
module: _bandwidth
short_description: Measure the bandwidth of fabric links
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import bandwidth
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "measure":
        return {"results": bandwidth.measure(given["request"])}
    if given["action"] == "serve":
        bandwidth.serve(given["request"])
    else:
        bandwidth.stop()
    return {}


if __name__ == "__main__":
    run_module(work, action={"choices": ["serve", "measure", "stop"], "required": True}, request={"type": "dict"})
