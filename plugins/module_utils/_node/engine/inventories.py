"""Keep the latest inventory, and the one behind each deployment that a rollback could return to."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any, cast

from ..base import models
from ..base.store import read_json, write_json
from ..schema import paths
from ..schema.inventories import CLUSTER_SECRETS, Changes, Inventories, Recorded, Snapshot
from ..schema.json_values import digest
from ..schema.slots import Slot
from . import deployment, history


def _stored() -> Inventories | None:
    return cast(Inventories | None, read_json(paths.INVENTORIES))


def _digest(bundle: Mapping[str, Any]) -> str:
    return digest([bundle["document"], bundle.get("secret_env")])


def _present(slot: Slot) -> str:
    return _digest(asdict(deployment.present(slot)))


def read(with_files: bool) -> Recorded | None:
    if not (found := _stored()):
        return None
    running = {
        (models.label(slot) or {"name": ""})["name"]: found["deployments"].get(_present(slot))
        for slot in models.slots_in_use()
        if deployment.enabled(slot)
    }
    snapshots = {
        name: each if with_files else each | {"files": {}}
        for name, each in found["snapshots"].items()
        if name in (found["changes"]["latest"], *running.values())
    }
    return Recorded(node=found["node"], changes=found["changes"], snapshots=snapshots, running=running)


def _save(found: Inventories) -> None:
    """Store the inventories, without those that no deployment needs."""
    needed = {*models.from_all(lambda slot: [_present(slot), *(_digest(e["bundle"]) for e in history.records(slot))])}
    deployments = {each: name for each, name in found["deployments"].items() if each in needed}
    latest, snapshots = found["changes"]["latest"], found["snapshots"]
    for name in snapshots.keys() - {latest}:
        kept = {path: each for path, each in snapshots[name]["secrets"].items() if not path.startswith(CLUSTER_SECRETS)}
        snapshots[name]["secrets"] = kept
    snapshots = {name: each for name, each in snapshots.items() if name in (latest, *deployments.values())}
    paths.STATE.mkdir(0o755, exist_ok=True)
    write_json(paths.INVENTORIES, {**found, "snapshots": snapshots, "deployments": deployments}, 0o600)


def record(node: str, changes: Changes, snapshot: Snapshot) -> None:
    """Make a snapshot the latest. A deployment that no run has confirmed was made by the one before."""
    found = _stored()
    deployments = {_present(slot): found["changes"]["latest"] for slot in models.slots_in_use()} if found else {}
    snapshots = (found["snapshots"] if found else {}) | {changes["latest"]: snapshot}
    deployments |= found["deployments"] if found else {}
    _save(Inventories(node=node, changes=changes, snapshots=snapshots, deployments=deployments))


def confirm(slots: Collection[str]) -> None:
    """Note that these slots run what the latest snapshot asks for."""
    if found := _stored():
        found["deployments"] |= {_present(Slot(slot)): found["changes"]["latest"] for slot in slots}
        _save(found)
