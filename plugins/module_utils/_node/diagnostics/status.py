"""Report what a node is doing now. It only reads, and a part that cannot be read does not hide the others."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..base import credentials, jobs, run_lock, systemd
from ..base.errors import NodeError
from ..base.observe_host import meminfo
from ..base.store import read_json
from ..engine import deployment, history, liveness
from ..engine.rank_processes import processes
from ..gateway import routing
from ..network import observe_network
from ..rollout import change_note
from ..schema import paths, unit_names
from ..schema.deployments import Deployment, FromImage, origin_of
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..watchdog import places
from . import damage

_TOKEN_SECONDS = 10
_T = TypeVar("_T")


class Reader:
    def __init__(self) -> None:
        self.errors: list[str] = []

    def part(self, what: str, read: Callable[[], _T]) -> _T | None:
        """Return the result of `read`. If it fails, record the error and return None."""
        try:
            return read()
        except (NodeError, OSError, KeyError, TypeError, ValueError) as error:
            self.errors.append(f"Could not read {what}: {error}")
            return None


def modified(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None


def _units(slot: Slot, document: Deployment) -> dict[str, Json]:
    ranks = [unit for unit in unit_names.UNITS if unit in document.get("units", {})]
    return {
        unit: {
            "state": "restarting" if state["SubState"].startswith("auto-restart") else state["ActiveState"],
            "enabled": state["UnitFileState"] == "enabled",
            "restarts": int(state.get("NRestarts") or 0),
            "started": modified(deployment.started_file(slot, unit)),
        }
        for unit, state in systemd.show_slot_units(slot, [*ranks, *unit_names.SHOWN]).items()
        if unit in ranks or state["LoadState"] != "not-found"
    }


def _deployment(slot: Slot, document: Deployment) -> Json:
    names = ("release", "version", "nodes", "leads", *(["image"] if isinstance(origin_of(document), FromImage) else []))
    env = next((unit["env"] for unit in document["units"].values()), {}) | credentials.env(slot)
    return {name: document.get(name) for name in names} | {
        "model": document["model"]["served_as"],
        "weights": document["model"]["name"],
        "address": env.get("VLLM_HOST_IP"),
        "interface": env.get("GLOO_SOCKET_IFNAME"),
    }


def _gateway(slot: Slot) -> Json | None:
    public = routing.public()
    certificate = (routing.certificate() or "").replace("\n", "")  # its lines would be blanked like those of a key
    return public and {**public, "certificate": certificate, "replicas": routing.replicas(slot)}


def _network_facts() -> Json:
    """Read as much of the network as the endpoint's address and a changed LAN address need."""
    return {**observe_network.observe(), "netplan": None, "sysctl": None, "foreign_engines": []}


def _jobs() -> dict[str, Json]:
    return {
        path.stem: {"state": job["state"], "step": job["step"], "error": job.get("error", ""), "time": modified(path)}
        for path in sorted(paths.STATUS.glob("*.json"))
        for job in [jobs.outcome(path.stem)]
    }


def _watchdog(slot: Slot) -> Json | None:
    found = read_json(slot.own(places.STATUS))
    return found and {
        name: found.get(name) for name in ("state", "detail", "is_delayed", "missing", "restarts", "last_restart")
    }


def observe(slot: Slot) -> Json:
    reader, memory = Reader(), meminfo()
    document = reader.part("the deployment", lambda: deployment.read(slot)) or deployment.EMPTY.document
    deployed = reader.part("the deployment", lambda: _deployment(slot, document)) if "release" in document else None
    units = reader.part("the units", lambda: _units(slot, document)) or {}
    token = None
    if deployed and deployed["leads"] and units.get("vllm-serve", {}).get("state") == "active":
        token = reader.part(
            "the engine", lambda: liveness.take(document, credentials.read()["engine_key"], _TOKEN_SECONDS)
        )
    damaged = reader.part("the stored files", damage.find) or []
    routed = reader.part("the gateway", lambda: _gateway(slot))
    return {
        "time": time.time(),
        "slot": slot.name,
        "deployment": deployed,
        "units": units,
        "frozen": [f"{each.name} (process {each.pid})" for each in processes(slot, units) if each.state == "T"],
        "token": token,
        "memory": {"total": memory["MemTotal"], "available": memory["MemAvailable"]},
        "gateway": routed,
        "network": reader.part("the network", _network_facts) if routed or deployed else None,
        "watchdog": reader.part("the watchdog's state", lambda: _watchdog(slot)),
        "run": reader.part("the lock", lambda: (run_lock.holder() or {}).get("run", {}).get("who")),
        "attempt": reader.part("the change under way", lambda: history.attempt(slot)),
        "is_halted": slot.own(paths.HALTED).exists(),
        "cut_off": reader.part("the last run's note", lambda: change_note.told(slot)),
        "jobs": reader.part("the jobs", _jobs) or {},
        "errors": [*reader.errors, *(f"{damage.describe(each)} {damage.remedy(each)}" for each in damaged)],
    }
