from __future__ import annotations

DOCUMENTATION = """
module: _job_wait
short_description: Wait for long steps
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import jobs, run_lock
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    run_lock.renew()
    return {"finished": True} if check_mode else jobs.wait(given["names"], seconds=8)


if __name__ == "__main__":
    run_module(work, names={"type": "list", "elements": "str", "required": True})
