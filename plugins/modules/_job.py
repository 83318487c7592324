from __future__ import annotations

DOCUMENTATION = """
module: _job
short_description: Start a long step as a transient service
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json

from ..module_utils._node import jobs, share
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if not check_mode:
        share.forget()  # until the peers have started their jobs too, their status is that of an earlier run
        jobs.start(given["name"], given["spec"], json.loads(given["downloads"]))
    return {"changed": True}


if __name__ == "__main__":
    run_module(
        work,
        name={"required": True},
        spec={"type": "dict", "required": True},
        downloads={"no_log": True, "required": True},
    )
