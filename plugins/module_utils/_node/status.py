"""What a node is doing now. It only reads, and a part that cannot be read does not hide the others."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from . import credentials, deployment, gateway, history, jobs, observe_network, paths, pulse, run_lock, systemd
from .errors import NodeError
from .observe_host import meminfo
from .store import Json, read_json
from .watchdog import places
from .watchdog.ranks import processes

_TOKEN_SECONDS = 10
_SERVICES = ("gb10-gateway", "gb10-watchdog")
_T = TypeVar("_T")


class Reader:
    def __init__(self) -> None:
        self.errors: list[str] = []

    def part(self, what: str, read: Callable[[], _T]) -> _T | None:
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


def _units(document: Json) -> dict[str, Json]:
    ranks = [unit for unit in deployment.UNITS if unit in document.get("units", {})]
    return {
        unit: {
            "state": "restarting" if state["SubState"].startswith("auto-restart") else state["ActiveState"],
            "enabled": state["UnitFileState"] == "enabled",
            "restarts": int(state.get("NRestarts") or 0),
            "started": modified(deployment.started_file(unit)),
        }
        for unit, state in systemd.show([*ranks, *_SERVICES]).items()
        if unit in ranks or state["LoadState"] != "not-found"
    }


def _deployment(document: Json) -> Json:
    names = ("release", "version", "nodes", "leads", *(["image"] if "image" in document else []))
    return {name: document[name] for name in names} | {"model": document["model"]["served_as"]}


def _gateway() -> Json | None:
    public = gateway.public()
    return public and {**public, "replicas": gateway.replicas()}


def _route() -> Json:
    """As much of the network as the endpoint's address needs."""
    network = observe_network.observe()
    return {**network, "netplan": None, "sysctl": None, "foreign_engines": []}


def _jobs() -> dict[str, Json]:
    return {
        path.stem: {"state": job["state"], "step": job["step"], "error": job.get("error", ""), "time": modified(path)}
        for path in sorted(paths.STATUS.glob("*.json"))
        for job in [jobs.outcome(path.stem)]
    }


def _watchdog() -> Json | None:
    found = read_json(places.STATUS)
    return found and {name: found.get(name) for name in ("state", "detail", "restarts", "last_restart")}


def observe() -> Json:
    reader, memory = Reader(), meminfo()
    document = reader.part("the deployment", lambda: read_json(paths.DEPLOYMENT)) or {}
    deployed = reader.part("the deployment", lambda: _deployment(document)) if document else None
    units = reader.part("the units", lambda: _units(document)) or {}
    token = None
    if deployed and deployed["leads"] and units.get("vllm-serve", {}).get("state") == "active":
        token = reader.part(
            "the engine", lambda: pulse.take(document, credentials.read()["engine_key"], _TOKEN_SECONDS)
        )
    routed = reader.part("the gateway", _gateway)
    return {
        "time": time.time(),
        "deployment": deployed,
        "units": units,
        "frozen": [f"{each.name} (process {each.pid})" for each in processes(units) if each.state == "T"],
        "token": token,
        "memory": {"total": memory["MemTotal"], "available": memory["MemAvailable"]},
        "gateway": routed,
        "network": reader.part("the network", _route) if routed else None,
        "watchdog": reader.part("the watchdog's state", _watchdog),
        "run": reader.part("the lock", lambda: (run_lock.holder() or {}).get("run", {}).get("who")),
        "attempt": reader.part("the change under way", history.attempt),
        "jobs": reader.part("the jobs", _jobs) or {},
        "errors": reader.errors,
    }
