"""Report on this node's ranks, and stop and start them without overriding a run or the owner."""

import ipaddress
import json
import time
from collections.abc import Collection, Mapping, Sequence

from ..base import run_lock, systemd
from ..base.errors import NodeError
from ..base.process import attempt, run
from ..base.store import read_json, write_json
from ..base.unit_files import enabled_at
from ..engine import deployment, history, start_order, stopping
from ..engine.rank_processes import last_stop, processes
from ..schema import paths
from ..schema.deployments import Deployment
from ..schema.json_values import digest
from ..schema.slots import Slot
from . import places
from .judgement import Report, Unit

_RUN_SILENCE = 120  # a run renews its lock every few seconds while it changes a node
_JUST_ENABLED = 15


def replica_id(document: Deployment) -> str:
    """Return a digest that is equal on all nodes of a replica if they have the same deployment."""
    return digest([document.get(key) for key in ("nodes", "addresses", "release", "model", "engine", "ray_head")])


def unit_of(name: str, shown: Mapping[str, str], joined: Collection[str]) -> Unit:
    """Classify a unit by what systemd shows. With Restart=always, it is inactive only if somebody stopped it."""
    active, has_job = shown["ActiveState"], bool(shown.get("Job"))
    if "auto-restart" in shown["SubState"]:
        return Unit(name, "crashed")
    if active == "deactivating":
        return Unit(name, "stopping" if has_job else "crashed")
    if active in ("inactive", "failed"):
        return Unit(name, "pending" if has_job else "stopped")
    return Unit(name, "running", shown["InvocationID"], int(shown["NRestarts"]), shown["InvocationID"] in joined)


def _just_enabled(slot: Slot, unit: str) -> bool:
    return 0 <= time.time() - (enabled_at(slot.unit(unit)) or 0) < _JUST_ENABLED


def changing(slot: Slot, units: Collection[str]) -> bool:
    """Tell whether a run is changing these units. A run that holds the lock may only be staging or waiting."""
    holder = run_lock.holder()
    if not holder or holder["idle"] > _RUN_SILENCE:
        return False
    return bool(history.attempt(slot)) or any(_just_enabled(slot, unit) for unit in units)


def _links(document: Deployment) -> tuple[list[str], dict[str, bool]]:
    needed = {address for unit in document["units"].values() for address in unit["needs"]["addresses"]}
    held = {
        ipaddress.ip_interface(f"{entry['local']}/{entry['prefixlen']}"): "NO-CARRIER" not in link["flags"]
        for link in json.loads(run(["ip", "-json", "-4", "address"]))
        for entry in link.get("addr_info", [])
        if entry.get("local") in needed
    }
    return sorted(needed - {str(cidr.ip) for cidr in held}), {str(cidr.network): lit for cidr, lit in held.items()}


def _is_accepted(slot: Slot) -> bool:
    newest = next(iter(history.records(slot)), None)
    return bool(
        newest and not history.attempt(slot) and history.stored(slot, newest["id"]).runs_like(deployment.present(slot))
    )


def _joined(slot: Slot, invocations: Collection[str], roster: Collection[str]) -> list[str]:
    """Return this node's part of the roster. It is stored, so that a rebooted lead knows the earlier ranks."""
    stored = list((read_json(slot.in_own_folder(places.JOINED)) or {}).get("invocations", []))
    ours = sorted(set(invocations) & set(roster))
    if not set(ours) <= set(stored):
        write_json(slot.in_own_folder(places.JOINED), {"invocations": ours})
        return ours
    return stored


def _unpark(slot: Slot) -> None:
    write_json(slot.in_own_folder(paths.PARKED), last_stop(slot) | {"parked": False, "final": False})


def report(slot: Slot, document: Deployment, roster: Collection[str] = (), compiling: bool = False) -> Report:
    shown = systemd.show_slot_units(slot, list(document["units"]))
    joined = _joined(slot, [state["InvocationID"] for state in shown.values()], roster)
    units = [unit_of(name, state, joined) for name, state in shown.items()]
    enabled = all(state["UnitFileState"] == "enabled" for state in shown.values())
    if last_stop(slot)["parked"] and (not enabled or all(unit.state == "running" for unit in units)):
        _unpark(slot)
    running = processes(slot, shown)
    lost, carrier = _links(document)
    return Report(
        replica_id(document),
        units,
        enabled=enabled,
        parked=last_stop(slot)["parked"],
        changing=changing(slot, shown),
        accepted=_is_accepted(slot),
        frozen=[f"{found.name} (process {found.pid})" for found in running if found.state == "T"],
        compiling=compiling,
        waits_for=start_order.waits_for(slot, document),
        lost_addresses=lost,
        carrier=carrier,
    )


def _enabled(slot: Slot, units: Sequence[str]) -> bool:
    return all(state["UnitFileState"] == "enabled" for state in systemd.show_slot_units(slot, units).values())


def _require_ours(slot: Slot, units: Sequence[str]) -> None:
    if changing(slot, units) or not _enabled(slot, units):
        raise NodeError("a run has taken the units over")


def stop(slot: Slot, document: Deployment, final: bool) -> None:
    """Stop this node's ranks. The units stay enabled, so a reboot starts them."""
    units = list(document["units"])
    _require_ours(slot, units)
    write_json(slot.in_own_folder(paths.PARKED), {"time": time.time(), "parked": True, "final": final})
    stopping.stop(slot, units, for_recovery=True)


def start(slot: Slot, document: Deployment) -> None:
    units = list(document["units"])
    _require_ours(slot, units)
    attempt(systemd.command("reset-failed", slot.units(units)))
    run(systemd.command("start", slot.units(units), "--no-block"))
    _unpark(slot)
    if not _enabled(slot, units):  # stop.yml came in between
        stopping.stop(slot, units, for_recovery=True)
