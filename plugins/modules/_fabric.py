from __future__ import annotations

DOCUMENTATION = """
module: _fabric
short_description: Change the fabric's netplan file as a transaction, and prove the links
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.errors import NodeError
from ..module_utils._node.network import fabric, ping, temporary_addresses
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    match given["action"]:
        case "begin":
            return fabric.begin(given["change"], given["undo_unit"], check_mode)
        case "wait":
            return {"finished": True} if check_mode else fabric.await_applied(seconds=8)
        case "confirm":
            return {} if check_mode else fabric.confirm()
        case "lend":  # validate the change, and give its addresses by hand until netplan can run
            diff = fabric.begin(given["change"], "", check_mode=True)["diff"]
            lent = temporary_addresses.lend(given["change"]["addresses"], check_mode)
            return {"changed": lent or check_mode, "diff": diff if check_mode else []}
    if faults := ping.faults(given["paths"], patience=15):
        raise NodeError("\n".join(faults))
    return {}


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["begin", "wait", "confirm", "lend", "ping"], "required": True},
        change={"type": "dict"},
        undo_unit={},
        paths={"type": "list", "elements": "dict"},
    )
