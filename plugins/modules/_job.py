from __future__ import annotations

DOCUMENTATION = """
module: _job
short_description: Start long steps as transient services, let the peers copy their results, and wait for them
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json

from ..module_utils._node.base import jobs, run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.transfer import share


def work(given: Json, check_mode: bool) -> Json:
    if check_mode:
        return {"changed": given["action"] == "start"}
    if given["action"] == "wait":
        run_lock.renew()
        return jobs.wait(given["names"], seconds=8)
    if given["action"] == "start":
        share.forget()  # until the peers have started their jobs too, their status is that of an earlier run
        jobs.start(given["name"], given["spec"], json.loads(given["downloads"]))
    elif given["action"] == "share":
        share.open_(given["spec"], given["secret"])
    else:
        share.close()
    return {"changed": given["action"] == "start"}


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["start", "share", "wait", "unshare"], "required": True},
        name={},
        names={"type": "list", "elements": "str"},
        spec={"type": "dict"},
        downloads={"no_log": True},
        secret={"no_log": True},
    )
