from __future__ import annotations

DOCUMENTATION = """
module: _lock
short_description: Take or give back the lock that allows one run at a time, and look after the stored files
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base import run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.diagnostics import damage
from ..module_utils._node.host import connectx_flash, install
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    if check_mode:
        return {"holder": None}
    if given["action"] == "give_back":
        if (run_lock.holder() or given)["run"]["id"] == given["run"]["id"]:
            damage.renew_spares()
        run_lock.give_back(given["run"])
        return {"holder": None}
    if holder := run_lock.take(given["run"], given["timeout"], given["dead"]):
        return {"holder": holder}
    mended, left = damage.mend()
    return {
        "holder": None,
        "changed": install.close_old_files() or bool(mended),
        "mended": mended,
        "damaged": left,
        "is_flashing": bool(connectx_flash.running()),
    }


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["take", "give_back"], "required": True},
        run={"type": "dict", "required": True},
        timeout={"type": "int"},
        dead={"type": "str"},
    )
