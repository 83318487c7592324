from __future__ import annotations

DOCUMENTATION = """
module: _fabric_loan
short_description: Validate a change of the fabric, and lend its addresses until netplan can run
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import fabric, loan
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    fabric.begin(given["change"], check_mode=True)
    return {"changed": loan.lend(given["change"]["addresses"], check_mode)}


if __name__ == "__main__":
    run_module(work, change={"type": "dict", "required": True})
