"""What this node's units run, and the steps that change it: compare, stop, switch, start.

A deployment is one document with each unit's command and environment. Stopping disables the units, and only a start
after the switch enables them again, so a reboot in between cannot bring up half of a change.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from . import artifact, credentials, paths, release, systemd
from .errors import NodeError
from .install import service_folder
from .process import attempt, run
from .store import Json, digest, link, read_json, read_text, remove, render, write_json

UNITS = ("ray-head", "ray-worker", "vllm-serve")


def unit_file(unit: str) -> Path:
    return paths.UNITS / f"{unit}.service"


def started_file(unit: str) -> Path:
    """Where a unit notes what it was started with; systemd removes the folder when the unit ends."""
    return Path("/run", f"gb10-{unit}", "started.json")


def _ours(units: Sequence[str]) -> list[str]:
    """An owner's own unit may have the same name as one of ours."""
    return [unit for unit in units if str(paths.RUNTIME) in (read_text(unit_file(unit)) or "")]


def foreign_units() -> list[str]:
    return [str(unit_file(unit)) for unit in UNITS if unit_file(unit).exists() and not _ours([unit])]


def running() -> list[str]:
    return [unit for unit, state in systemd.show(_ours(UNITS)).items() if systemd.alive(state)]


def fingerprint(unit: str, spec: Json) -> str:
    """Everything that a unit reads when it starts."""
    receipt = artifact.receipt(release.staged(spec["release"])) or {}
    secrets = credentials.read()
    used = [secrets["env"], secrets["ray_token"], secrets["api_key"] if unit == "vllm-serve" else None]
    return digest([spec, read_text(unit_file(unit)), receipt.get("created"), used])


def _merged(wanted: Json, units: Sequence[str]) -> Json:
    """The deployment after `units` have been changed to `wanted`."""
    current = read_json(paths.DEPLOYMENT) or {"units": {}}
    specs = {unit: (wanted if unit in units else current)["units"].get(unit) for unit in UNITS}
    return {**current, **wanted, "units": {unit: spec for unit, spec in specs.items() if spec}}


def compare(wanted: Json, units: Sequence[str]) -> Json:
    """Whether what runs is what is wanted."""
    stale = []
    for unit, state in systemd.show(units).items():
        spec = wanted["units"].get(unit)
        if spec is None:
            up_to_date = unit not in _ours(units)
        else:
            started = (read_json(started_file(unit)) or {}).get("fingerprint")
            up_to_date = started == fingerprint(unit, spec) and state["UnitFileState"] == "enabled"
        if not up_to_date:
            stale.append(unit)
    before, after = read_text(paths.DEPLOYMENT) or "", render(_merged(wanted, units))
    name = str(paths.DEPLOYMENT)
    diff = {"before_header": name, "after_header": name, "before": before, "after": after}
    return {"stale": stale, "changed": bool(stale) or before != after, "diff": diff}


def stop(units: Sequence[str]) -> Json:
    states = systemd.show(_ours(units))
    busy = [unit for unit, state in states.items() if systemd.alive(state) or state["UnitFileState"] == "enabled"]
    if busy:
        run(["systemctl", "disable", "--now", *busy], timeout=None)
    return {"changed": bool(busy)}


def _point_at(release_id: str) -> None:
    current = paths.RELEASES / "current"
    if current.is_symlink() and current.readlink().name != release_id:
        link(paths.RELEASES / "previous", current.readlink())
        link(paths.OPT / "previous", "releases/previous")
    link(current, release_id)
    link(paths.OPT / "current", "releases/current")


def switch(wanted: Json, units: Sequence[str]) -> Json:
    """Make `wanted` the deployment."""
    folder = paths.RELEASES / wanted["release"]
    if not set(running()) & set(units):
        release.adopt_replacement(folder)
    release.require_receipt(folder)
    if "vllm-serve" in units and not artifact.receipt(Path(wanted["model"]["path"])):
        raise NodeError(f"The model {wanted['model']['path']} is not complete. Run the model role first.")
    merged = _merged(wanted, units)
    service_folder(paths.CACHE / wanted["release"])
    _point_at(wanted["release"])
    unwanted = [unit for unit in _ours(units) if unit not in merged["units"]]
    for unit in unwanted:
        remove(unit_file(unit))
    changed = read_text(paths.DEPLOYMENT) != render(merged)
    write_json(paths.DEPLOYMENT, merged)
    return {"changed": changed or bool(unwanted)}


def start(units: Sequence[str]) -> Json:
    """Start those of `units` that the deployment has. The result says from when on a restart counts as a failure."""
    wanted = [unit for unit in units if unit in (read_json(paths.DEPLOYMENT) or {"units": {}})["units"]]
    idle = [unit for unit, state in systemd.show(wanted).items() if not systemd.alive(state)]
    since = time.time()
    if idle:
        attempt(["systemctl", "reset-failed", *idle])
        run(["systemctl", "enable", "--now", *idle])  # enabling also reloads the unit files
    restarts = {unit: 0 if unit in idle else int(state["NRestarts"]) for unit, state in systemd.show(wanted).items()}
    return {"changed": bool(idle), "watch": {"since": since, "restarts": restarts}}
