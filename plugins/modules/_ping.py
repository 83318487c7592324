from __future__ import annotations

DOCUMENTATION = """
module: _ping
short_description: Prove fabric paths with full-size packets
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import ping
from ..module_utils._node.entry import run_module
from ..module_utils._node.errors import NodeError
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if faults := ping.faults(given["paths"], patience=15):
        raise NodeError("\n".join(faults))
    return {}


if __name__ == "__main__":
    run_module(work, paths={"type": "list", "elements": "dict", "required": True})
