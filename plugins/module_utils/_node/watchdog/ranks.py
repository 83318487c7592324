"""This node's ranks: what state they are in, and stopping and starting them without undoing anybody's intent."""

from __future__ import annotations

import ipaddress
import json
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import deployment, history, paths, run_lock, systemd
from ..errors import NodeError
from ..image.docker import slice_of
from ..process import attempt, run
from ..store import Json, digest, read_json, read_text, write_json
from . import places
from .judgement import Report, Unit

_COMPILERS = ("nvcc", "cicc", "ptxas", "cc1plus", "ninja")
_RUN_SILENCE = 120  # a run renews its lock every few seconds while it changes a node
_JUST_ENABLED = 15
_TERM_SECONDS = 3


@dataclass(frozen=True)
class Process:
    pid: int
    unit: str
    name: str
    state: str


def processes(units: Collection[str]) -> list[Process]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        groups = read_text(path / "cgroup") or ""
        unit = next((u for u in units if f"/system.slice/{u}.service" in groups or f"/{slice_of(u)}/" in groups), None)
        if unit and (stat := read_text(path / "stat")):
            name, _, rest = stat.partition("(")[2].rpartition(") ")
            found.append(Process(int(path.name), unit, name, rest[:1]))
    return found


def replica_id(document: Json) -> str:
    return digest([document.get(key) for key in ("nodes", "addresses", "release", "model", "engine", "ray_head")])


def unit_of(name: str, shown: Mapping[str, str], joined: Collection[str]) -> Unit:
    """With Restart=always, a unit comes to rest only if somebody has asked for that."""
    active, has_job = shown["ActiveState"], bool(shown.get("Job"))
    if "auto-restart" in shown["SubState"]:
        return Unit(name, "crashed")
    if active == "deactivating":
        return Unit(name, "stopping" if has_job else "crashed")
    if active in ("inactive", "failed"):
        return Unit(name, "pending" if has_job else "stopped")
    return Unit(name, "running", shown["InvocationID"], int(shown["NRestarts"]), shown["InvocationID"] in joined)


def _just_enabled(unit: str) -> bool:
    try:
        made = (paths.UNITS / f"multi-user.target.wants/{unit}.service").lstat().st_mtime
    except FileNotFoundError:
        return False
    return 0 <= time.time() - made < _JUST_ENABLED


def changing(units: Collection[str]) -> bool:
    """The lock alone does not say so: a run may stage for hours, or be waiting for this very replica."""
    holder = run_lock.holder()
    if not holder or holder["idle"] > _RUN_SILENCE:
        return False
    return bool(history.attempt()) or any(map(_just_enabled, units))


def _links(document: Json) -> tuple[list[str], dict[str, bool]]:
    needed = {address for unit in document["units"].values() for address in unit["needs"]["addresses"]}
    held = {
        ipaddress.ip_interface(f"{entry['local']}/{entry['prefixlen']}"): "NO-CARRIER" not in link["flags"]
        for link in json.loads(run(["ip", "-json", "-4", "address"]))
        for entry in link.get("addr_info", [])
        if entry.get("local") in needed
    }
    return sorted(needed - {str(cidr.ip) for cidr in held}), {str(cidr.network): lit for cidr, lit in held.items()}


def _is_accepted() -> bool:
    newest = next(iter(history.records()), None)
    return bool(newest and not history.attempt() and history.bundle(newest["id"]).runs_like(deployment.present()))


def _joined(invocations: Collection[str], roster: Collection[str]) -> list[str]:
    """Each node keeps its part of the roster, so that a lead that has rebooted knows the ranks of before."""
    stored = list((read_json(places.JOINED) or {}).get("invocations", []))
    ours = sorted(set(invocations) & set(roster))
    if not set(ours) <= set(stored):
        write_json(places.JOINED, {"invocations": ours})
        return ours
    return stored


def last_stop() -> Json:
    """The `time` at which the watchdog last stopped the ranks, whether they are still `parked`, and if for good."""
    return read_json(places.PARKED) or {"time": 0, "parked": False, "final": False}


def _unpark() -> None:
    write_json(places.PARKED, last_stop() | {"parked": False, "final": False})


def report(document: Json, roster: Collection[str] = ()) -> Report:
    shown = systemd.show(list(document["units"]))
    joined = _joined([state["InvocationID"] for state in shown.values()], roster)
    units = [unit_of(name, state, joined) for name, state in shown.items()]
    enabled = all(state["UnitFileState"] == "enabled" for state in shown.values())
    if last_stop()["parked"] and (not enabled or all(unit.state == "running" for unit in units)):
        _unpark()
    running = processes(shown)
    lost, carrier = _links(document)
    return Report(
        replica_id(document),
        units,
        enabled=enabled,
        parked=last_stop()["parked"],
        changing=changing(shown),
        accepted=_is_accepted(),
        frozen=[f"{found.name} (process {found.pid})" for found in running if found.state == "T"],
        compiling=any(found.name in _COMPILERS for found in running),
        lost_addresses=lost,
        carrier=carrier,
    )


def _enabled(units: Sequence[str]) -> bool:
    return all(state["UnitFileState"] == "enabled" for state in systemd.show(units).values())


def _require_ours(units: Sequence[str]) -> None:
    if changing(units) or not _enabled(units):
        raise NodeError("a run has taken the units over")


def _halt(units: Sequence[str]) -> None:
    """systemd sends SIGTERM and SIGCONT, which lets a rank free its shared memory. A stuck one gets little time."""
    if attempt(["systemctl", "stop", *units], timeout=_TERM_SECONDS).returncode:
        attempt(["systemctl", "kill", "--signal=KILL", *units])
        attempt(["systemctl", "stop", *units], timeout=10)


def stop(document: Json, final: bool) -> None:
    """The units stay enabled, so a reboot starts them."""
    units = list(document["units"])
    _require_ours(units)
    write_json(places.PARKED, {"time": time.time(), "parked": True, "final": final})
    _halt(units)


def start(document: Json) -> None:
    units = list(document["units"])
    _require_ours(units)
    attempt(["systemctl", "reset-failed", *units])
    run(["systemctl", "start", "--no-block", *units])
    _unpark()
    if not _enabled(units):  # stop.yml came in between
        _halt(units)
