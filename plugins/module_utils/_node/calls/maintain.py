"""Take a node's part in an update, a reboot or a power-off."""

import contextlib
import json
import time
from pathlib import Path

from ..base import models, run_lock
from ..base.process import run
from ..diagnostics import check_collect
from ..engine import history
from ..gateway import closing
from ..host import connectx_flash, grub, os_update
from ..network import ping
from ..schema import paths
from ..schema.json_values import Json
from ..schema.update_records import MAINTENANCE, UpdateStatus


def status(check_mode: bool, simulate: bool = False, firmware: bool = False, downloads: str = "") -> Json:
    """Return what is left to do on the node, and with `simulate` what an update would install."""
    with contextlib.nullcontext() if check_mode else run_lock.renewing():
        if not simulate:
            os_update.require_idle()
        found = UpdateStatus(
            needs_reboot=os_update.REBOOT_REQUIRED.exists(),
            has_rebooted=any(history.has_rebooted_in(slot, MAINTENANCE) for slot in models.slots_in_use()),
            next_kernel=grub.next_kernel(Path("/")),
            simulation=os_update.simulate(json.loads(downloads)["env"], firmware, check_mode) if simulate else None,
        )
    return {"found": found}


def allow_loads(_: bool, only: list[str]) -> Json:
    """Let requests load the models again that the owner has stopped, or `only` some."""
    marks = [slot.own(paths.HALTED) for slot in (map(models.slot_of, only) if only else models.slots_in_use())]
    for mark in (found := list(filter(Path.exists, marks))):
        mark.unlink()
    return {"changed": bool(found)}


def examine(_: bool, request: Json) -> Json:
    with run_lock.renewing():
        releases = {each: check_collect.examine_release(each, request["target"]) for each in request["releases"]}
        return {"found": {"releases": releases, "path_faults": ping.faults(request["paths"], patience=60)}}


def wait(_: bool, since: float | None = None) -> Json:
    """Wait for the ConnectX-7's firmware to be flashed."""
    run_lock.renew()
    since = since or time.time()
    return connectx_flash.wait(since, seconds=8) | {"next": {"since": since}}


def schedule(check_mode: bool, verb: str) -> Json:
    """Reboot or power off when the run has ended."""
    if not check_mode:
        connectx_flash.require_none()
        run(["systemd-run", "--on-active=10", "--timer-property=AccuracySec=1", "systemctl", verb])
    return {"changed": True}


def close_gateway(check_mode: bool, timeout: int) -> Json:
    os_update.require_idle()
    if check_mode:
        return {"changed": True}
    with run_lock.renewing():
        return {"changed": True, "cut": closing.close(timeout)}


def keep_lock(check_mode: bool, seconds: int) -> Json:
    if not check_mode:
        run_lock.keep_across_reboot(seconds)
    return {}
