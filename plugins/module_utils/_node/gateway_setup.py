"""Install the gateway, or bring it to a new port, key or certificate without cutting a stream."""

from __future__ import annotations

import errno
import re
import socket
from pathlib import Path

from . import credentials, gateway, gateway_config, systemd
from .errors import NodeError
from .gateway_config import UNIT, USER
from .gateway_control import Master
from .process import attempt, run
from .store import Json, digest, read_text, render, write_bytes, write_json
from .system_packages import quiet_haproxy


def _bind(family: socket.AddressFamily, port: int) -> None:
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        probe.bind(("", port))


def _has_ipv6() -> bool:
    try:
        _bind(socket.AF_INET6, 0)
    except OSError:
        return False
    return True


def _refuse_taken(port: int, ipv6: bool) -> None:
    """HAProxy would find this too, but only after pausing the port that it serves."""
    try:
        for family in (socket.AF_INET, socket.AF_INET6) if ipv6 else (socket.AF_INET,):
            _bind(family, port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        holders = re.findall(r'"([^"]+)",pid=(\d+)', attempt(["ss", "-Htlnp", f"sport = :{port}"]).stdout)
        if any(f"/{UNIT}.service" in (read_text(Path("/proc", pid, "cgroup")) or "") for _, pid in holders):
            return  # an interrupted run has already moved the gateway there
        holder = "{} (process {})".format(*holders[0]) if holders else "another program"
        raise NodeError(
            f"The gateway cannot listen on port {port}, because {holder} holds it. Stop that program, or set "
            "spark_api_port to a free port. The gateway is as it was."
        ) from None


def _wanted(port: int, certificate: str | None) -> Json:
    secrets = credentials.read()
    return {
        "port": port,
        "ipv6": _has_ipv6(),
        "certificate": f"tls-{digest(certificate)}.pem" if certificate else None,
        "api_key_sha256": gateway_config.fingerprint(secrets["api_key"]) if secrets["api_key"] else "",
        "engine_key": secrets["engine_key"],
    }


def _write(wanted: Json, config: str, certificate: str | None) -> None:
    etc = gateway.PLACES.etc
    if not (wanted["api_key_sha256"] and wanted["engine_key"]):
        raise NodeError("This node has no API key yet, so the gateway cannot ask for one. Run site.yml.")
    if not gateway.has_user():
        account = ["--system", "--user-group", "--no-create-home", "--shell=/usr/sbin/nologin"]
        run(["useradd", *account, f"--home-dir={gateway.PLACES.sockets}", "--comment=gb10.cluster gateway", USER])
    gateway.make_folder()
    try:
        if certificate:
            write_bytes(etc / wanted["certificate"], certificate.encode(), 0o640, USER)
        gateway.write_config(config)
        write_json(etc / "settings.json", wanted, 0o600)
    finally:
        for path in etc.glob("tls-*.pem"):
            if path.name not in (read_text(gateway.PLACES.config) or ""):
                path.unlink()


def _start() -> None:
    if attempt(["systemctl", "restart", UNIT]).returncode:
        log = attempt(["journalctl", "--quiet", "--output=cat", "--lines=15", f"--unit={UNIT}"]).stdout
        raise NodeError(f"The gateway did not start. Its log ends:\n{log.strip()}")


def apply(port: int, certificate: str | None, check_mode: bool) -> bool:
    """A changed unit takes effect at the gateway's next start, because a restart would cut streams."""
    if check_mode:
        return _converge(port, certificate, check_mode)
    with gateway.locked():
        return _converge(port, certificate, check_mode)


def _converge(port: int, certificate: str | None, check_mode: bool) -> bool:
    places, wanted = gateway.PLACES, _wanted(port, certificate)
    config, unit = gateway_config.config(wanted, gateway.addresses(), places), gateway_config.unit(places)
    files = {places.config: config, places.etc / "settings.json": render(wanted)}
    if certificate:
        files[places.etc / wanted["certificate"]] = certificate
    written = gateway.has_user() and all(read_text(path) == text for path, text in files.items())
    state = systemd.show([UNIT])[UNIT]
    registered = read_text(gateway.UNIT_FILE) == unit and state["UnitFileState"] == "enabled"
    running = state["ActiveState"] in ("active", "reloading") and Master(places.master).running()
    if not running or (gateway.public() or {}).get("port") != port:
        _refuse_taken(port, wanted["ipv6"])
    changed = quiet_haproxy(check_mode) or not (written and registered and running and gateway.is_loaded())
    if check_mode or not changed:
        return changed
    if not written:
        _write(wanted, config, certificate)
    if not registered:
        write_bytes(gateway.UNIT_FILE, unit.encode())
        run(["systemctl", "enable", UNIT])
    if not running:
        _start()
    gateway.load()
    return True
