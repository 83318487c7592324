"""Offer this node's folders to its peers for the length of one run.

An unprivileged, read-only rsync daemon listens on each fabric address and admits only the peers' addresses with
this run's secret. The daemons end with the run or, if the controller is lost, after ten idle minutes. The secret
outlasts idle daemons, since this node's own copies need it too.
"""

import shutil
import subprocess
import time
from pathlib import Path

from ..base import systemd
from ..base.errors import NodeError
from ..base.store import read_json, remove, write_bytes, write_json
from ..schema import paths
from ..schema.json_values import Json

PORT = 8873
LOGIN = "gb10"
_UNIT = "gb10-share"
_FOLDER = paths.RUN / "share"
_TICKET = paths.RUN / "ticket.json"
_IDLE_SECONDS = 600


def secret() -> str | None:
    ticket = read_json(_TICKET)
    return ticket["secret"] if ticket else None


def forget() -> None:
    """Delete the run's secret, so that this node's jobs wait for the next one."""
    remove(_TICKET)


def _configuration(peers: list[str]) -> str:
    lines = [
        f"port = {PORT}",
        f"log file = {_FOLDER}/log",
        "use chroot = no",
        "read only = yes",
        "list = no",
        "reverse lookup = no",
        "timeout = 120",
        f"hosts allow = {' '.join(peers)}",
        f"auth users = {LOGIN}",
        f"secrets file = {_FOLDER}/secrets",
    ]
    for name, folder in {**paths.ARTIFACTS, "status": paths.STATUS}.items():
        lines += [f"[{name}]", f"path = {folder}"]
    return "\n".join(lines) + "\n"


def open_(spec: Json, run_secret: str) -> None:
    """Store the run's secret for this node's jobs, and serve any `spec["peers"]` on `spec["addresses"]`."""
    close()
    if spec["peers"]:
        _FOLDER.mkdir(0o700)
        write_bytes(_FOLDER / "secrets", f"{LOGIN}:{run_secret}\n".encode(), 0o600)
        write_bytes(_FOLDER / "rsyncd.conf", _configuration(spec["peers"]).encode())
        for path in (_FOLDER, _FOLDER / "secrets"):
            shutil.chown(path, paths.USER)
        properties = [f"User={paths.USER}", "NoNewPrivileges=yes", f"ExecStopPost=+rm -rf {_FOLDER}"]
        properties += ["KillSignal=SIGKILL", "SuccessExitStatus=SIGKILL"]  # on SIGTERM, rsync sleeps for 0.4 s
        started = time.time()
        systemd.spawn(_UNIT, [paths.RUNTIME, "share", *spec["addresses"]], properties)
        time.sleep(0.3)
        if not systemd.is_alive(_UNIT):
            raise NodeError("Could not offer files to the other nodes:\n" + "\n".join(systemd.journal(_UNIT, started)))
    write_json(_TICKET, {"secret": run_secret}, 0o600)


def close() -> None:
    systemd.stop(_UNIT)
    remove(_FOLDER)
    forget()


def _busy(daemon: subprocess.Popen[bytes]) -> bool:
    """Tell whether a peer is copying. The daemon forks once for each connection."""
    return bool(subprocess.run(["pgrep", "--parent", str(daemon.pid)], capture_output=True).stdout)


def serve(addresses: list[str]) -> int:
    """Run the rsync daemon. This is the body of the share's service."""
    log = Path(_FOLDER / "log")
    log.touch()
    command = ["rsync", "--daemon", "--no-detach", f"--config={_FOLDER}/rsyncd.conf"]
    daemons = [subprocess.Popen([*command, f"--address={address}"], stdin=subprocess.DEVNULL) for address in addresses]
    while all(daemon.poll() is None for daemon in daemons):
        if time.time() - log.stat().st_mtime > _IDLE_SECONDS:
            if not any(_busy(daemon) for daemon in daemons):
                return 0
            log.touch()
        time.sleep(0.1)
    print(log.read_text()[-2000:])
    return 1
