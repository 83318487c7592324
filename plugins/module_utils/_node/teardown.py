"""Take gb10.cluster off a node: halt, prepare, (the network's transaction), remove.

Each step looks at what is there and needs nothing that a later one removes, so a killed run can be repeated.
"""

from __future__ import annotations

import base64
import os
import pwd
import time
from collections.abc import Mapping
from pathlib import Path

from . import deployment, fabric, firewall, gateway, headroom, paths, safeguards, systemd
from .errors import NodeError
from .image import docker, leftovers
from .image import units as overrides
from .process import attempt, run
from .store import Json, read_text, tree_size, write_bytes
from .sweep import Sweep, mount_points
from .watchdog import ranks
from .watchdog import setup as watchdog

_EXIT_SECONDS = 120
_FIRST_LOGIN_UID = 1000


def halt(staying: Mapping[str, str], check_mode: bool) -> Json:
    """Stop and disable the ranks. `staying` names, by boot id, the machines that this must not be."""
    if twin := staying.get((read_text(paths.BOOT_ID) or "").strip()):
        raise NodeError(f"This is the same machine as {twin}, so nothing was removed. Delete the host's line.")
    units = deployment.ours(deployment.UNITS)
    if check_mode:
        return {"changed": bool(deployment.busy(units))}
    result = deployment.stop(units)
    # systemd gives up on a process that hangs in the driver, and that process still holds its memory.
    deadline = time.monotonic() + _EXIT_SECONDS
    while left := [str(found.pid) for found in ranks.processes(units)]:
        if time.monotonic() > deadline:
            raise NodeError(
                f"The units are disabled, but the processes {', '.join(left)} have not ended and still hold their "
                "memory. Reboot this node; the model stays stopped."
            )
        time.sleep(0.2)
    return result


def prepare(confirm_timeout: int, program: str, check_mode: bool) -> Json:
    """End our transient services, and give the change that restores the network, with all that it needs to run."""
    ours = ("gb10-job-*", "gb10-share", "gb10-gpu-probe", "gb10-bandwidth-*")
    transient = [path.stem for name in ours for path in Path("/run/systemd/transient").glob(f"{name}.service")]
    if not check_mode:
        for unit in transient:
            systemd.stop(unit)
        runners = (*deployment.UNITS, "gb10-job-rehearsal", "gb10-gpu-probe")
        for verb in ("stop", "revert"):
            attempt(["systemctl", verb, headroom.SLICE, *map(docker.slice_of, runners)])
    change = fabric.restoring_change(confirm_timeout)
    if change and not check_mode:
        os.umask(0o022)
        for folder in (paths.RUNTIME.parent, paths.STATE, paths.LOGS, paths.STATUS):
            folder.mkdir(parents=True, exist_ok=True)
        paths.JOBS.mkdir(0o700, exist_ok=True)
        write_bytes(paths.RUNTIME, base64.b64decode(program), 0o755)
    return {"changed": bool(transient), "change": change}


def _our_uid() -> int | None:
    """The service user's id. A person's login of the same name is not ours."""
    try:
        user = pwd.getpwnam(paths.USER)
    except KeyError:
        return None
    return user.pw_uid if user.pw_dir == str(paths.HOME) and 0 < user.pw_uid < _FIRST_LOGIN_UID else None


def remove_all(keep_models: bool, check_mode: bool) -> Json:
    units, uid, models = deployment.ours(deployment.UNITS), _our_uid(), paths.ARTIFACTS["models"]
    weights = keep_models and models.is_dir() and any(models.iterdir())
    sweep = Sweep(mount_points(), uid, [models] if weights else [], check_mode)
    services = [watchdog.remove(check_mode), gateway.remove(check_mode), firewall.remove(check_mode)]
    services.append(safeguards.remove(check_mode))
    images = [] if check_mode else leftovers.prune([])
    if not check_mode:
        fabric.forget_backup()
        if units:
            attempt(["systemctl", "reset-failed", *units])
        for unit in units:
            overrides.set_up(unit, False)
            deployment.unit_file(unit).unlink()
        run(["systemctl", "daemon-reload"])
    for root in (paths.ETC, paths.RUN, paths.CACHE, paths.LOGS, paths.OPT, paths.STATE):
        sweep.folder(root)
    if uid is not None and not check_mode:
        run(["userdel", paths.USER])
    return {
        "changed": bool(units) or any(services) or sweep.changed or uid is not None,
        "weights": tree_size(models) if weights else None,
        "left": [*(str(path) for path in sweep.left), *(f"the image {name} in Docker" for name in images)],
    }
