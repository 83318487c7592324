"""Install and remove the watchdog. Neither touches a rank."""

from __future__ import annotations

import errno
import socket
import time

from .. import paths, store, systemd
from ..errors import NodeError
from ..process import attempt, run
from ..store import Json, read_json, read_text
from .places import RUN, SETTINGS, STARTED, STATUS, UNIT, UNIT_FILE

_START_SECONDS = 60
_UNIT_TEXT = f"""\
# Written by gb10.cluster, format {store.FORMAT}. The settings are in {SETTINGS}.
[Unit]
Description=Restart a vLLM replica that has stopped making tokens
Wants=gb10-firewall.service
After=network.target gb10-firewall.service
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={paths.RUNTIME} watchdog
SyslogIdentifier={UNIT}
RuntimeDirectory={RUN.name}
RuntimeDirectoryPreserve=yes
Restart=always
RestartSec=2
OOMScoreAdjust=-900
# It is root to command systemd. The one capability opens the gateway's socket.
CapabilityBoundingSet=CAP_DAC_OVERRIDE
NoNewPrivileges=yes
LockPersonality=yes
PrivateDevices=yes
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectSystem=strict
ReadWritePaths=/run {paths.STATE} {paths.LOGS}
RestrictAddressFamilies=AF_UNIX AF_INET AF_NETLINK
RestrictNamespaces=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native

[Install]
WantedBy=multi-user.target
"""


def fingerprint() -> str:
    program = store.file_sha256(paths.RUNTIME) if paths.RUNTIME.exists() else None
    return store.digest([program, read_text(SETTINGS), read_text(UNIT_FILE)])


def _is_current() -> bool:
    return (read_json(STARTED) or {}).get("fingerprint") == fingerprint()


def _refuse_taken(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise NodeError(
                f"The watchdog cannot listen on port {port}, because another program holds it. Stop that program, or "
                "set spark_watchdog_port to a free port."
            ) from None


def apply(settings: Json, check_mode: bool) -> bool:
    files = {SETTINGS: store.render(settings), UNIT_FILE: _UNIT_TEXT}
    stale = {path: text for path, text in files.items() if read_text(path) != text}
    state = systemd.show([UNIT])[UNIT]
    running = state["ActiveState"] == "active"
    changed = bool(stale) or not running or state["UnitFileState"] != "enabled" or not _is_current()
    if check_mode or not changed:
        return changed
    if not running or (read_json(SETTINGS) or {}).get("port") != settings["port"]:
        _refuse_taken(settings["port"])
    for path, text in stale.items():
        store.write_bytes(path, text.encode())
    STARTED.unlink(missing_ok=True)
    since = time.time()
    run(["systemctl", "enable", UNIT])  # this also makes systemd read the file
    run(["systemctl", "restart", UNIT])
    while not _is_current():
        if time.time() > since + _START_SECONDS:
            raise NodeError("The watchdog did not start. Its log ends:\n" + "\n".join(systemd.journal(UNIT, since, 15)))
        time.sleep(0.05)
    return True


def remove(check_mode: bool) -> bool:
    """The evidence stays with the other logs."""
    present = [path for path in (UNIT_FILE, SETTINGS, STATUS, RUN) if path.exists()]
    if check_mode or not present:
        return bool(present)
    if UNIT_FILE.exists():
        run(["systemctl", "disable", "--now", UNIT])
        attempt(["systemctl", "reset-failed", UNIT])
    for path in (SETTINGS, STATUS, RUN, UNIT_FILE):
        store.remove(path)
    run(["systemctl", "daemon-reload"])
    return True
