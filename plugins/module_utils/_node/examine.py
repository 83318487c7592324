"""The closer look at a node that check.yml takes, and the part of it that gates an activation."""

from __future__ import annotations

import platform
from pathlib import Path

from . import (
    api,
    artifact,
    credentials,
    deployment,
    gateway,
    kernels,
    lockfile,
    observe_health,
    observe_software,
    packages,
    paths,
    ping,
    rehearsal,
    release,
    systemd,
)
from .gateway_config import UNIT as GATEWAY
from .image import archive, look, run
from .store import Json, read_json, read_text

_ANSWER_SECONDS = 60


def _kernels(folder: Path, target: Json) -> Json:
    if image := run.image_of(folder):
        return look.kernels(folder, image, target)
    report = kernels.inspect(
        [folder / "venv"], target["capability"], target["driver_cuda"], platform.machine(), Path(target["cuda_home"])
    )
    return {"problems": report["problems"], "warnings": report["warnings"], "libraries": len(report["libraries"])}


def _serving() -> Json | None:
    stored = read_json(paths.DEPLOYMENT)
    if not stored:
        return None
    stopped = sorted(stored["units"].keys() - set(deployment.running()))
    if gateway.UNIT_FILE.exists() and systemd.show([GATEWAY])[GATEWAY]["ActiveState"] != "active":
        stopped.append(GATEWAY)
    if stopped or not stored["leads"]:
        return {"stopped": stopped, "status": None, "text": ""}
    key, model = credentials.read()["engine_key"], stored["model"]["served_as"]
    status, text = api.generate(stored["engine"], key, model, _ANSWER_SECONDS)
    return {"stopped": [], "status": status, "text": text[:200]}


def examine(request: Json) -> Json:
    current = paths.RELEASES / "current"
    image = run.image_of(current)
    present = archive.is_loaded(image) if image else artifact.receipt(current)  # a check loads nothing
    return {
        "kernels": _kernels(current, request["target"]) if present else None,
        "software": observe_software.observe(request["files"]),
        "health": observe_health.observe(),
        "path_faults": ping.faults(request["paths"], patience=3),
        "serving": _serving() if request["serving"] else None,
    }


def gate(release_id: str, target: Json, wanted: Json | None) -> Json:
    """Look at the release that is about to be activated, and rehearse the `wanted` arguments and environment."""
    folder = release.staged(release_id)
    receipt = release.require_receipt(folder)
    image = receipt.get("image")  # its layers are compared with the receipt's whenever it is run
    pinned = image["nccl"] if image else lockfile.nccl_pin(read_text(folder / packages.LOCK) or "")
    return {
        "kernels": _kernels(folder, target),
        "differences": [] if image else release.differences(folder, receipt),
        "nccl": (receipt["nccl"] or {}).get("version") or pinned,
        "lock_sha256": receipt["lock_sha256"],
        "amended": receipt.get("amended"),
        "rehearsal": rehearsal.rehearse(release_id, wanted) if wanted else [],
    }
