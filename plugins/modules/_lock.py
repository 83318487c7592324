from __future__ import annotations

DOCUMENTATION = """
module: _lock
short_description: Take or release the lock that allows one run at a time
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import run_lock
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if check_mode:
        return {"holder": None}
    if given["release"]:
        run_lock.release(given["run"])
        return {"holder": None}
    return {"holder": run_lock.take(given["run"], given["timeout"], given["dead"])}


if __name__ == "__main__":
    run_module(
        work,
        run={"type": "dict", "required": True},
        timeout={"type": "int", "required": True},
        dead={"type": "str"},
        release={"type": "bool", "default": False},
    )
