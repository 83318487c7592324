from __future__ import annotations

DOCUMENTATION = """
module: _weights
short_description: Delete weights that nothing needs, or that have been moved to another store
description: Private to gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base import run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.model import store_move, weight_store
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    if check_mode:
        return {"changed": True}
    with run_lock.renewing():
        if given["action"] == "prune":
            return {
                "changed": bool(weight_store.prune(given["folders"])),
                "other_files": weight_store.all_other_files(),
            }
        store_move.settle()
    return {"changed": True}


if __name__ == "__main__":
    run_module(
        work, action={"choices": ["prune", "settle"], "required": True}, folders={"type": "list", "elements": "str"}
    )
