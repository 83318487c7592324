"""Change the fabric's netplan file as a transaction: validate, note how to undo, apply, await the controller.

The apply runs as a service on the node. However that service ends, its stop hook undoes the change unless the
service has removed the journal, which it does on the controller's confirmation. So keeping and undoing never race.
"""

from __future__ import annotations

import base64
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from . import jobs, paths, systemd
from .errors import NodeError
from .hardware import MTU
from .jobs import Job
from .observe_network import FABRIC_JOURNAL, NETPLAN_FOLDERS, interfaces
from .process import attempt, complaint, stream
from .store import Json, read_json, read_text, write_bytes, write_json

_JOB = "fabric"
_APPLIED = "applied"
_CONFIRMED = paths.JOBS / "fabric.confirmed"
_SETTLE_SECONDS = 60


def _write(root: Path, files: Mapping[str, str | None]) -> None:
    for name, content in files.items():
        path = root / name.lstrip("/")
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, content.encode(), 0o600)


def validate(files: Mapping[str, str | None]) -> None:
    """Let netplan generate the whole future configuration in a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder in NETPLAN_FOLDERS:
            if Path("/", folder).is_dir():
                shutil.copytree(Path("/", folder), Path(scratch, folder))
        _write(Path(scratch), files)
        # `netplan get` parses and validates like `generate`, without reloading udev or systemd.
        done = attempt(["netplan", "get", "--root-dir", scratch])
        if done.returncode or "Command failed" in done.stderr:  # it reports a parser error with status 0
            reason = complaint(done).replace(scratch, "").replace("Command failed: ", "")
            raise NodeError(f"netplan rejects the configuration; nothing was changed.\n{reason}")


def begin(spec: Json, check_mode: bool) -> Json:
    validate(spec["files"])
    diff = [
        {"before_header": name, "after_header": name, "before": read_text(Path(name)) or "", "after": content or ""}
        for name, content in spec["files"].items()
        if Path(name) in (paths.NETPLAN, paths.SYSCTL)  # another file may hold a Wi-Fi password
    ]
    if not check_mode:
        # An unconfirmed change is undone first, since its time may be nearly up. That brings back what it released.
        released = (read_json(FABRIC_JOURNAL) or {}).get("released", {})
        back = {name: address for name, address in released.items() if spec["addresses"].get(name) != address}
        spec = {**spec, "released": spec["released"] | back}
        systemd.stop(jobs.unit(_JOB))
        _CONFIRMED.unlink(missing_ok=True)
        hook = f"ExecStopPost={paths.RUNTIME} fabric-undo"
        jobs.start(_JOB, spec, {}, [hook, "TimeoutStopSec=300"])
    return {"changed": True, "diff": diff}


def _snapshot(path: Path) -> Json | None:
    if not path.exists():
        return None
    return {"data": base64.b64encode(path.read_bytes()).decode(), "mode": path.stat().st_mode & 0o7777}


def _unsettled(wanted: Mapping[str, str]) -> list[str]:
    live = interfaces()
    return [
        f"{name} has {', '.join(live[name]['addresses']) or 'no address'} at MTU {live[name]['mtu']}, "
        f"not {address} at MTU {MTU}"
        for name, address in wanted.items()
        if address not in live[name]["addresses"] or live[name]["mtu"] != MTU
    ]


def _release(addresses: Mapping[str, str]) -> None:
    """netplan leaves an address in place when its file no longer has it."""
    for name, address in addresses.items():
        attempt(["ip", "address", "delete", address, "dev", name])


def apply(job: Job) -> None:
    spec = job.spec
    if not FABRIC_JOURNAL.exists():  # else a reboot cut the last try short, and its journal has the older state
        live = interfaces()
        added = {name: address for name, address in spec["addresses"].items() if address not in live[name]["addresses"]}
        mtus = {name: live[name]["mtu"] for name in added}
        files = {name: _snapshot(Path(name)) for name in spec["files"]}
        write_json(FABRIC_JOURNAL, {"files": files, "added": added, "mtus": mtus, "released": spec["released"]}, 0o600)
    undone = "The previous network configuration is put back."
    _write(Path("/"), spec["files"])
    job.step("applying")
    attempt(["sysctl", f"--load={paths.SYSCTL}"])
    stream(["timeout", "120", "netplan", "apply"], f"netplan apply failed. {undone}", job.log)
    _release(spec["released"])
    deadline = time.monotonic() + _SETTLE_SECONDS
    while wrong := _unsettled(spec["addresses"]):
        if time.monotonic() > deadline:
            raise NodeError(f"After netplan apply, {'; '.join(wrong)}. {undone}")
        time.sleep(0.2)
    job.step(_APPLIED)
    deadline = time.monotonic() + spec["confirm_timeout"]
    while not _CONFIRMED.exists():
        if time.monotonic() > deadline:
            raise NodeError(f"The controller did not come back within {spec['confirm_timeout']} s. {undone}")
        time.sleep(0.1)
    FABRIC_JOURNAL.unlink()
    _CONFIRMED.unlink()


def await_applied(seconds: float) -> Json:
    """Watch the apply. A failure is raised only when the undo, too, has ended."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        found = jobs.outcome(_JOB)
        if found["state"] == "failed" and not systemd.is_alive(jobs.unit(_JOB)):
            raise NodeError(found["error"])
        if found["state"] == "done" or (found["state"], found["step"]) == ("running", _APPLIED):
            return {"finished": True}
        time.sleep(0.2)
    return {"finished": False, "progress": "waiting for netplan"}


def confirm() -> Json:
    """Keep the change. That this call arrived over a new connection is the proof that the node can be managed."""
    _CONFIRMED.touch()
    while (found := jobs.outcome(_JOB))["state"] == "running":
        time.sleep(0.1)
    if found["state"] == "failed":
        raise NodeError(found["error"])
    return {}


def undo() -> int:
    journal = read_json(FABRIC_JOURNAL)
    if not journal:
        return 0
    for name, old in journal["files"].items():
        if old:
            write_bytes(Path(name), base64.b64decode(old["data"]), old["mode"])
        else:
            Path(name).unlink(missing_ok=True)
    if attempt(["netplan", "apply"]).returncode:
        # An apply that dies halfway leaves NetworkManager stopped, and its devices marked as disconnected by hand.
        attempt(["netplan", "generate"])
        if attempt(["systemctl", "is-enabled", "NetworkManager"]).returncode == 0:
            attempt(["systemctl", "stop", "NetworkManager"])
            shutil.rmtree("/run/NetworkManager/devices", ignore_errors=True)
            _release(journal["added"])
            attempt(["systemctl", "start", "NetworkManager"])
    _release(journal["added"])
    for name, mtu in journal["mtus"].items():
        attempt(["ip", "link", "set", name, "mtu", str(mtu)])
    FABRIC_JOURNAL.unlink()
    return 0
