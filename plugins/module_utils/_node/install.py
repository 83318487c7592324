"""Our folders on a node, and the `gb10-node` program that the units and jobs run."""

from __future__ import annotations

import base64
import os
import pwd
import shutil
from pathlib import Path

from . import paths
from .process import run
from .store import Json, write_bytes

_ROOTS = (paths.RUNTIME.parent, paths.RELEASES, paths.TOOLS, paths.LOGS, paths.ETC, paths.STATUS, paths.CACHE)


def service_folder(folder: Path) -> None:
    """A folder that the service's user writes to."""
    folder.mkdir(0o750, exist_ok=True)
    shutil.chown(folder, paths.USER, paths.USER)


def _has_user() -> bool:
    try:
        pwd.getpwnam(paths.USER)
    except KeyError:
        return False
    return True


def _add_user() -> None:
    """Not with the first system id, 999: containers often run under it, and the firewall closes this user's ports."""
    ids = ["--key=SYS_UID_MAX=810", "--key=SYS_GID_MAX=810"]
    account = [f"--home-dir={paths.HOME}", "--no-create-home", "--shell=/usr/sbin/nologin", "--user-group"]
    run(["useradd", "--system", "--comment=gb10.cluster services", *ids, *account, paths.USER])


def ensure(program: str, check_mode: bool) -> Json:
    data, bare = base64.b64decode(program), not _has_user()
    if bare and not check_mode:
        _add_user()
    public = (*_ROOTS, *paths.ARTIFACTS.values())
    complete = all(path.exists() for path in (*public, paths.JOBS, paths.RAY_TEMP, paths.HOME, paths.RUNTIME))
    outdated = not paths.RUNTIME.exists() or paths.RUNTIME.read_bytes() != data
    # /run is empty after every boot; filling it again is no change to the node.
    changed = bare or outdated or not all(path.exists() for path in public if paths.RUN not in path.parents)
    if not check_mode and (changed or not complete):
        os.umask(0o022)
        for folder in public:
            folder.mkdir(parents=True, exist_ok=True)
        paths.JOBS.mkdir(0o700, exist_ok=True)
        service_folder(paths.HOME)
        service_folder(paths.RAY_TEMP)
        if outdated:
            write_bytes(paths.RUNTIME, data, 0o755)
    return {"changed": changed}
