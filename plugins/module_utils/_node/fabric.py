"""Change the fabric's netplan file as a transaction: validate, note how to undo, apply, await the controller.

The apply runs as a service on the node. However that service ends, its stop hook undoes the change unless the
service has removed the journal, which it does on the controller's confirmation. So keeping and undoing never race.

A change has our `files`, the `addresses` to await and those `released`. It may name interfaces to `adopt` from other
files, or ask to `restore` those files. Their text may hold passwords, and never leaves the node.
"""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from . import claims, deployment, foreign_engines, jobs, network_backup, paths, systemd
from .adoption import NETPLAN_FOLDERS
from .errors import NodeError
from .hardware import MTU
from .jobs import Job
from .network_backup import BACKUP, put_back, snapshot
from .observe_network import FABRIC_JOURNAL, interfaces, stacked, survey
from .process import attempt, stream
from .store import Json, read_json, read_text, write_bytes, write_json

_JOB = "fabric"
_APPLIED = "applied"
_CONFIRMED = paths.JOBS / "fabric.confirmed"
_SETTLE_SECONDS = 60
_DEFAULT_MTU = 1500


def _write(root: Path, files: Mapping[str, str | None]) -> None:
    for name, content in files.items():
        path = root / name.lstrip("/")
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, content.encode(), 0o600)


def validate(files: Mapping[str, str | None], restore: bool = False) -> None:
    """Let netplan generate the whole future configuration in a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder in NETPLAN_FOLDERS:
            if Path("/", folder).is_dir():
                shutil.copytree(Path("/", folder), Path(scratch, folder))
        _write(Path(scratch), files)
        for name, entry in network_backup.read().items() if restore else ():
            if "data" in entry["versions"][0]:
                put_back(Path(scratch + name), entry["versions"][0])
        # `netplan get` parses and validates like `generate`, without reloading udev or systemd.
        done = attempt(["netplan", "get", "--root-dir", scratch])
        if done.returncode or "Command failed" in done.stderr:  # it reports a parser error with status 0
            reason = re.sub(r"(?m)^.*\n *\^ *$", "", done.stderr)  # the line that it quotes may hold a password
            reason = reason.replace(scratch, "").replace("Command failed: ", "").strip()
            raise NodeError(f"netplan rejects the configuration; nothing was changed.\n{reason}")


def restoring_change(confirm_timeout: int) -> Json | None:
    """The change that takes our fabric away and puts back what it replaced; None if there is none."""
    if not any(path.exists() for path in (paths.NETPLAN, paths.SYSCTL, BACKUP, FABRIC_JOURNAL)):
        return None
    ours = (claims.parse_netplan(read_text(paths.NETPLAN) or "") or {}).get("ethernets") or {}
    addressed = {name: entry for name, entry in ours.items() if isinstance(entry, dict) and entry.get("addresses")}
    return {
        "files": {str(paths.NETPLAN): None, str(paths.SYSCTL): None},
        "addresses": {},
        "released": {name: entry["addresses"][0] for name, entry in addressed.items()},
        "restore": True,
        "confirm_timeout": confirm_timeout,
    }


def forget_backup() -> None:
    """Call this once the restoring change is confirmed."""
    BACKUP.unlink(missing_ok=True)


def begin(spec: Json, check_mode: bool) -> Json:
    if engines := foreign_engines.running(deployment.foreign_units()):
        raise NodeError(f"{foreign_engines.complaint(engines)} Stop it and run again.")
    network_backup.read()  # a damaged backup stops the change here
    validate(survey().without(spec.get("adopt", ())) | spec["files"], spec.get("restore", False))
    diff = [
        {"before_header": name, "after_header": name, "before": read_text(Path(name)) or "", "after": content or ""}
        for name, content in spec["files"].items()
        if Path(name) in (paths.NETPLAN, paths.SYSCTL)  # another file may hold a Wi-Fi password
    ]
    if not check_mode:
        # An unconfirmed change is undone first, since its time may be nearly up. That brings back what it released.
        journal = read_json(FABRIC_JOURNAL) or {}
        released = journal.get("released", {})
        adopt = {*spec.get("adopt", ()), *journal.get("adopt", ())} & spec["addresses"].keys()
        back = {name: address for name, address in released.items() if spec["addresses"].get(name) != address}
        spec = {**spec, "released": spec["released"] | back, "adopt": sorted(adopt)}
        systemd.stop(jobs.unit(_JOB))
        _CONFIRMED.unlink(missing_ok=True)
        hook = f"ExecStopPost={paths.RUNTIME} fabric-undo"
        jobs.start(_JOB, spec, {}, [hook, "TimeoutStopSec=300"])
    return {"changed": True, "diff": diff}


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


def _note_undo(spec: Json, names: list[str]) -> None:
    live = interfaces()
    added = {name: address for name, address in spec["addresses"].items() if address not in live[name]["addresses"]}
    mtus = {name: live[name]["mtu"] for name in (*spec["addresses"], *spec["released"]) if name in live}
    # If a reboot cut the last try short, its journal has the older state.
    journal = read_json(FABRIC_JOURNAL) or {"files": {}, "added": added, "mtus": mtus, "released": spec["released"]}
    files = {name: snapshot(Path(name)) for name in names} | journal["files"]
    write_json(FABRIC_JOURNAL, {**journal, "files": files, "adopt": spec["adopt"]}, 0o600)


def _hand_back(released: Mapping[str, str]) -> None:
    """This precedes netplan, since a restored file may ask for the very same address or MTU."""
    _release(released)
    for name in released:
        attempt(["ip", "link", "set", name, "mtu", str(_DEFAULT_MTU)])
        for setting in ("arp_ignore", "arp_announce"):
            usual = (read_text(Path("/proc/sys/net/ipv4/conf/default", setting)) or "0").strip()
            attempt(["sysctl", f"net.ipv4.conf.{name}.{setting}={usual}"])


def _vacate(adopted: list[str], dissolved: list[str]) -> None:
    """netplan leaves the addresses, bonds, bridges and VLANs of a removed definition in place."""
    for name in stacked().keys() & set(dissolved):
        attempt(["ip", "link", "delete", name])
    for name in adopted:
        attempt(["ip", "link", "set", name, "nomaster"])
        attempt(["ip", "-4", "address", "flush", "dev", name])


def apply(job: Job) -> None:
    spec, found = job.spec, survey()
    rewritten = found.without(spec["adopt"])
    restored = list(network_backup.read()) if spec.get("restore") else []
    _note_undo(spec, [*spec["files"], *rewritten, *restored, str(BACKUP)])
    undone = "The previous network configuration is put back."
    if rewritten:
        network_backup.keep(rewritten)
    _write(Path("/"), rewritten | spec["files"])
    job.step("applying")
    if spec.get("restore"):
        network_backup.restore()
        _hand_back(spec["released"])
    if rewritten or restored:
        attempt(["nmcli", "connection", "reload"])
    if rewritten:
        _vacate(spec["adopt"], found.netplan.dissolved(set(spec["adopt"])))
    attempt(["sysctl", f"--load={paths.SYSCTL}"])
    stream(["timeout", "120", "netplan", "apply"], f"netplan apply failed. {undone}", job.log)
    if not spec.get("restore"):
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
        put_back(Path(name), old)
    attempt(["sysctl", f"--load={paths.SYSCTL}"])
    attempt(["nmcli", "connection", "reload"])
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
