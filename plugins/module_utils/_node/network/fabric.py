"""Change the fabric's netplan file as a transaction: validate, record the undo, apply, await confirmation.

The apply runs as a service on the node. However that service ends, the change is undone unless the service has
removed the undo's record, which it does on the controller's confirmation. So keeping and undoing never race.

The text of the owner's files may hold passwords, and never leaves the node.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from ..base import jobs, models, systemd, unit_files
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import attempt
from ..base.store import file_diff, hidden_diff, read_json, read_text
from ..schema import paths
from ..schema.hardware import MTU
from ..schema.job_specs import FabricChange, JobStatus
from ..schema.json_values import Json
from . import fabric_undo, foreign_config, foreign_engines, netplan, network_backup, renderer
from .network_backup import BACKUP, Snapshots, put_back
from .observe_network import FABRIC_UNDO, foreign_files, interfaces, stacked

_JOB = "fabric"
_APPLIED = "applied"
_CONFIRMED = paths.JOBS / "fabric.confirmed"
_SETTLE_SECONDS = 60


def _planned_files(spec: FabricChange, rewritten: Mapping[str, str | None]) -> tuple[Snapshots, Snapshots]:
    """Return the network files that the change writes, and what netplan generates from them. Raises if it cannot."""
    backup = network_backup.read()  # a damaged one stops the change here
    files = network_backup.snapshots_from_texts({**rewritten, **spec["files"]})
    files |= {name: entry["versions"][0] for name, entry in backup.items() if spec.get("restore")}
    return files, netplan.generated_changes(files, [*spec["addresses"], *spec["released"]])


def restoring_change(confirm_timeout: int) -> FabricChange | None:
    """Return the change that removes our fabric and restores the files that it replaced; None if nothing is there."""
    if not any(path.exists() for path in (paths.NETPLAN, paths.SYSCTL, BACKUP, FABRIC_UNDO)):
        return None
    ours = (foreign_config.parse_netplan(read_text(paths.NETPLAN) or "") or {}).get("ethernets") or {}
    addressed = {name: entry for name, entry in ours.items() if isinstance(entry, dict) and entry.get("addresses")}
    return {
        "files": {str(paths.NETPLAN): None, str(paths.SYSCTL): None},
        "addresses": {},
        "released": {name: entry["addresses"][0] for name, entry in addressed.items()},
        "restore": True,
        "confirm_timeout": confirm_timeout,
    }


def forget_backup() -> None:
    """Delete the backup of the owner's network files. Call this once the restoring change is confirmed."""
    BACKUP.unlink(missing_ok=True)


def begin(spec: FabricChange, undo_unit: str, check_mode: bool) -> Json:
    """Validate a change and start its job. `undo_unit` is the text of the unit that undoes it after a power cut."""
    if engines := foreign_engines.running(models.from_all(unit_files.foreign_units)):
        raise NodeError(f"{foreign_engines.complaint(engines)} Stop it and run again.")
    _planned_files(spec, rewritten := foreign_files().without(spec.get("adopt", ())))
    diff = [file_diff(name, read_text(Path(name)), text) for name, text in spec["files"].items()]
    diff += map(hidden_diff, rewritten)  # the owner's files may hold a Wi-Fi password
    if not check_mode:
        # An unconfirmed change is undone first, since its time may be nearly up. That brings back what it released.
        journal = read_json(FABRIC_UNDO) or {}
        released = journal.get("released", {})
        adopt = {*spec.get("adopt", ()), *journal.get("adopt", ())} & spec["addresses"].keys()
        back = {name: address for name, address in released.items() if spec["addresses"].get(name) != address}
        spec = {**spec, "released": spec["released"] | back, "adopt": sorted(adopt), "undo_unit": undo_unit}
        systemd.stop(jobs.unit(_JOB))
        _CONFIRMED.unlink(missing_ok=True)
        fabric_undo.OUTCOME.unlink(missing_ok=True)
        hook = f"ExecStopPost={paths.RUNTIME} fabric-undo"
        # At a shutdown the hook runs while the network still does.
        jobs.start(_JOB, spec, {}, [hook, "TimeoutStopSec=300", "After=network.target"])
    return {"changed": True, "diff": diff}


def _mismatches(wanted: Mapping[str, str]) -> list[str]:
    live = interfaces()
    return [
        f"{name} has {', '.join(live[name]['addresses']) or 'no address'} at MTU {live[name]['mtu']}, "
        f"not {address} at MTU {MTU}"
        for name, address in wanted.items()
        if address not in live[name]["addresses"] or live[name]["mtu"] != MTU
    ]


def _clear_adopted(adopted: list[str], dissolved: list[str]) -> None:
    """Remove the addresses, bonds, bridges and VLANs of the definitions that were taken over."""
    for name in stacked().keys() & set(dissolved):
        attempt(["ip", "link", "delete", name])
    for name in adopted:
        attempt(["ip", "link", "set", name, "nomaster"])
        attempt(["ip", "-4", "address", "flush", "dev", name])


def _change(spec: FabricChange) -> None:
    """Write the files and reconfigure the affected interfaces. One that is already correct is not touched."""
    found = foreign_files()
    rewritten, dissolved = found.without(spec["adopt"]), found.netplan.dissolved(set(spec["adopt"]))
    files, generated = _planned_files(spec, rewritten)
    renewed = [
        name
        for name, address in spec["addresses"].items()
        if name in spec["adopt"] or _mismatches({name: address}) or not renderer.has_our_profile(name)
    ]
    given_up = {name: address for name, address in spec["released"].items() if name not in spec["addresses"]}
    changing = {*renewed, *given_up, *dissolved}
    fabric_undo.note(spec, [*files, *generated, str(BACKUP)], changing)
    if rewritten:
        network_backup.keep(rewritten)
    if spec.get("restore"):
        network_backup.restore()
    for name, content in (files | generated).items():
        put_back(Path(name), content)
    # This comes first, since a restored file may ask for the very same address or MTU.
    fabric_undo.delete_addresses(spec["released"])
    fabric_undo.reset_settings(given_up)
    _clear_adopted(spec["adopt"], dissolved)
    renderer.load([*files, *generated], changing)
    attempt(["sysctl", f"--load={paths.SYSCTL}"])
    for name in renewed:
        renderer.bring_up(name)
    for name, state in renderer.states(given_up).items():  # a restored file of the same name keeps its profile up
        renderer.resume(name, state)


def apply(job: Job[FabricChange]) -> None:
    """Make the change, and wait for the controller to confirm it."""
    spec = job.spec
    job.step("applying")
    try:
        _change(spec)
    except NodeError as error:
        raise NodeError(f"The fabric did not come up. {error}") from None
    deadline = time.monotonic() + _SETTLE_SECONDS
    while wrong := _mismatches(spec["addresses"]):
        if time.monotonic() > deadline:
            raise NodeError(f"The fabric did not come up: {'; '.join(wrong)}.")
        time.sleep(0.2)
    job.step(_APPLIED)
    deadline = time.monotonic() + spec["confirm_timeout"]
    while not _CONFIRMED.exists():
        if time.monotonic() > deadline:
            raise NodeError(f"The controller did not come back within {spec['confirm_timeout']} s.")
        time.sleep(0.1)
    fabric_undo.forget()
    _CONFIRMED.unlink()


def _failure(outcome: JobStatus) -> NodeError:
    return NodeError(f"{outcome['error']}\n{read_text(fabric_undo.OUTCOME) or ''}".strip())


def await_applied(seconds: float) -> Json:
    """Wait until the change is applied. A failure is raised only after its undo has ended."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        found = jobs.outcome(_JOB)
        if found["state"] == "failed" and not systemd.is_alive(jobs.unit(_JOB)):
            raise _failure(found)
        if found["state"] == "done" or (found["state"], found["step"]) == ("running", _APPLIED):
            return {"finished": True}
        time.sleep(0.2)
    return {"finished": False, "progress": "waiting for netplan"}


def confirm() -> Json:
    """Make the change permanent. This call arrives over a new connection, which proves that the node is reachable."""
    if systemd.is_alive(jobs.unit(_JOB)):
        _CONFIRMED.touch()
    while systemd.is_alive(jobs.unit(_JOB)):
        time.sleep(0.05)
    if (found := jobs.outcome(_JOB))["state"] == "failed":
        raise _failure(found)
    return {}
