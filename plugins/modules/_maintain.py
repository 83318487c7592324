from __future__ import annotations

DOCUMENTATION = """
module: _maintain
short_description: Take a node's part in an update, a reboot or a power-off
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import contextlib
import json
import time
from pathlib import Path

from ..module_utils._node.base import models, run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.process import run
from ..module_utils._node.diagnostics import check_collect
from ..module_utils._node.engine import history
from ..module_utils._node.gateway import closing
from ..module_utils._node.host import connectx_flash, grub, os_update
from ..module_utils._node.network import ping
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.update_records import MAINTENANCE, Standing


def _standing(request: Json, downloads: str, check_mode: bool) -> Standing:
    proxies = json.loads(downloads)["env"] if request["simulate"] else {}
    return Standing(
        needs_reboot=os_update.REBOOT_REQUIRED.exists(),
        has_rebooted=any(history.has_rebooted_in(slot, MAINTENANCE) for slot in models.slots_in_use()),
        next_kernel=grub.next_kernel(Path("/")),
        simulation=os_update.simulate(proxies, request["firmware"], check_mode) if request["simulate"] else None,
    )


def _wait_for_flash(request: Json) -> Json:
    since = request.get("since", time.time())
    return connectx_flash.wait(since, seconds=8) | {"next": {"request": {"since": since}}}


def _schedule(verb: str) -> None:
    """Reboot or power off when the run has ended."""
    connectx_flash.require_none()
    run(["systemd-run", "--on-active=10", "--timer-property=AccuracySec=1", "systemctl", verb])


def work(given: Json, check_mode: bool) -> Json:
    request = given["request"]
    with contextlib.nullcontext() if check_mode else run_lock.renewing():
        if given["action"] in ("standing", "close_gateway") and not request.get("simulate"):
            os_update.require_idle()
        if given["action"] == "standing":
            return {"found": _standing(request, given["downloads"], check_mode)}
        if given["action"] == "examine":
            gated = {
                release: check_collect.examine_release(release, request["target"]) for release in request["releases"]
            }
            return {"found": {"releases": gated, "path_faults": ping.faults(request["paths"], patience=60)}}
        if check_mode:
            return {"changed": True}
        if given["action"] == "wait":
            return _wait_for_flash(request)
        if given["action"] == "schedule":
            _schedule(request["verb"])
            return {"changed": True}
        if given["action"] == "close_gateway":
            return {"changed": True, "cut": closing.close(request["timeout"])}
        run_lock.outlast_a_reboot(request["seconds"])
        return {}


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["standing", "examine", "keep_lock", "close_gateway", "wait", "schedule"], "required": True},
        request={"type": "dict", "default": {}},
        downloads={"no_log": True},
    )
