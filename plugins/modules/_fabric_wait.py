from __future__ import annotations

DOCUMENTATION = """
module: _fabric_wait
short_description: Wait until netplan has applied a change
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import fabric
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    return {"finished": True} if check_mode else fabric.await_applied(seconds=8)


if __name__ == "__main__":
    run_module(
        work,
    )
