"""The deployments that this node has served with success, newest first. A failed change returns to one of them.

All nodes store a deployment under the same id. A run can die between two nodes, so only the controller can tell which
id the whole cluster has.
"""

from __future__ import annotations

import time
from dataclasses import asdict
from pathlib import Path

from . import api, artifact, deployment, paths, release
from .deployment import Bundle
from .image import docker
from .store import Json, read_json, write_json

_KEPT = 3  # current and previous, and one more while the nodes disagree about the newest


def records() -> list[Json]:
    return list((read_json(paths.HISTORY) or {}).get("accepted", []))


def _save(accepted: list[Json]) -> None:
    write_json(paths.HISTORY, {"accepted": accepted[:_KEPT]}, 0o600)  # it holds the secret variables


def _find(record_id: str | None) -> Json | None:
    return next((record for record in records() if record["id"] == record_id), None)


def bundle(record_id: str) -> Bundle:
    """A node that was not part of the cluster then has an empty deployment."""
    record = _find(record_id)
    return Bundle(**record["bundle"]) if record else Bundle({"units": {}}, {}, {})


def _obstacle(document: Json) -> str:
    if not artifact.receipt(paths.RELEASES / document["release"]):
        return f"the release {document['release']} is no longer installed"
    if not artifact.receipt(Path(document["model"]["path"])):
        return f"the weights in {document['model']['path']} are gone"
    if "image" in document and (obstacle := docker.obstacle()):
        return f"it needs Docker: {obstacle.rstrip('.')}"
    needed = {address for unit in document["units"].values() for address in unit["needs"]["addresses"]}
    lost = sorted(address for address in needed if not api.is_local(address))
    return f"it no longer has the address {', '.join(lost)}" if lost else ""


def summary(wanted: Bundle | None) -> list[Json]:
    """The records without their secrets."""
    now = deployment.present()
    return [
        {
            "id": record["id"],
            "generation": record["generation"],
            "document": {key: value for key, value in stored.document.items() if key != "units"},
            "obstacle": _obstacle(stored.document),
            "is_present": stored.runs_like(now),
            "is_wanted": wanted is not None and stored.runs_like(wanted),
        }
        for record in records()
        for stored in [Bundle(**record["bundle"])]
    ]


def attempt() -> str | None:
    """What the run was doing that last switched this node, unless it finished: "change" or "rollback"."""
    return (read_json(paths.ATTEMPT) or {}).get("intent")


def begin(intent: str) -> None:
    if attempt() != intent:
        write_json(paths.ATTEMPT, {"intent": intent})


def end() -> None:
    paths.ATTEMPT.unlink(missing_ok=True)


def speed(record_id: str | None) -> float | None:
    return (_find(record_id) or {}).get("speed")


def note_speed(record_id: str, measured: float) -> None:
    _save([record | {"speed": measured} if record["id"] == record_id else record for record in records()])


def accept(record_id: str, generation: int, base: str | None, measured: float | None) -> None:
    """Store the present deployment on top of `base`. With the id of `base`, it takes that one's place."""
    now, known = deployment.present(), records()
    if not now.document["units"]:  # this node is not part of the cluster that a rollback has returned to
        end()
        return
    ids = [record["id"] for record in known]
    older = [record for record in known[ids.index(base) :] if record["id"] != record_id] if base in ids else []
    record = {"id": record_id, "generation": generation, "time": time.time(), "bundle": asdict(now)}
    _save([record | {"speed": measured or speed(record_id)}, *older])
    releases = [record["bundle"]["document"]["release"] for record in older]
    if previous := next((name for name in releases if name != now.document["release"]), None):
        release.point("previous", previous)
    end()
