"""What this node's units run, and the steps that change it: compare, stop, switch, start.

A deployment is one document with each unit's command and environment. Stopping disables the units, and only a start
after the switch enables them again, so a reboot in between cannot bring up half of a change.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import artifact, credentials, paths, release, systemd
from .errors import NodeError
from .image import units as overrides
from .install import service_folder
from .process import attempt, run
from .store import Json, digest, read_json, read_text, remove, render, write_bytes

UNITS = ("ray-head", "ray-worker", "vllm-serve")


def unit_file(unit: str) -> Path:
    return paths.UNITS / f"{unit}.service"


def started_file(unit: str) -> Path:
    """Where a unit notes what it was started with; systemd removes the folder when the unit ends."""
    return Path("/run", f"gb10-{unit}", "started.json")


def ours(units: Sequence[str]) -> list[str]:
    """An owner's own unit may have the same name as one of ours."""
    return [unit for unit in units if str(paths.RUNTIME) in (read_text(unit_file(unit)) or "")]


def foreign_units() -> list[str]:
    return [str(unit_file(unit)) for unit in UNITS if unit_file(unit).exists() and not ours([unit])]


def _is_busy(state: dict[str, str]) -> bool:
    return systemd.alive(state) or state["UnitFileState"] == "enabled"


def busy(units: Sequence[str]) -> list[str]:
    """Those of our units that run, or would after a reboot."""
    return [unit for unit, state in systemd.show(ours(units)).items() if _is_busy(state)]


def running() -> list[str]:
    return [unit for unit, state in systemd.show(ours(UNITS)).items() if systemd.alive(state)]


@dataclass(frozen=True)
class Bundle:
    """A deployment with the other things that its units read when they start."""

    document: Json
    unit_files: dict[str, str]
    secret_env: dict[str, str]

    def fingerprint(self, unit: str) -> str:
        spec, secrets = self.document["units"][unit], credentials.read()
        receipt = artifact.receipt(release.staged(spec["release"])) or {}
        used = [self.secret_env, secrets["ray_token"], secrets["engine_key"] if unit == "vllm-serve" else None]
        return digest([spec, self.unit_files[unit], receipt.get("created"), used])

    def runs_like(self, other: Bundle) -> bool:
        return self.document["units"] == other.document["units"] and self.secret_env == other.secret_env


def _bundle(document: Json, secret_env: dict[str, str]) -> Bundle:
    return Bundle(document, {unit: read_text(unit_file(unit)) or "" for unit in document["units"]}, secret_env)


def present() -> Bundle:
    return _bundle(read_json(paths.DEPLOYMENT) or {"units": {}}, credentials.read()["env"])


def planned(wanted: Json, units: Sequence[str]) -> Bundle:
    """The deployment after `units` have been changed to `wanted`."""
    current = present().document
    if "image" in wanted:  # only the image knows its version
        wanted = {
            **wanted,
            "version": (artifact.receipt(release.staged(wanted["release"])) or {}).get("vllm", "unknown"),
        }
    specs = {unit: (wanted if unit in units else current)["units"].get(unit) for unit in UNITS}
    return _bundle({**wanted, "units": {unit: spec for unit, spec in specs.items() if spec}}, credentials.next_env())


def compare(wanted: Bundle, units: Sequence[str]) -> Json:
    """Whether what runs is what is wanted."""
    stale = []
    for unit, state in systemd.show(units).items():
        if unit in wanted.document["units"]:
            started = (read_json(started_file(unit)) or {}).get("fingerprint")
            up_to_date = started == wanted.fingerprint(unit) and state["UnitFileState"] == "enabled"
        else:
            up_to_date = unit not in ours(units) or not _is_busy(state)
        if not up_to_date:
            stale.append(unit)
    before, after = read_text(paths.DEPLOYMENT) or "", render(wanted.document) if wanted.document["units"] else ""
    name = str(paths.DEPLOYMENT)
    diff = {"before_header": name, "after_header": name, "before": before, "after": after}
    spare = [unit for unit in ours(units) if unit not in wanted.document["units"]]
    return {"stale": stale, "changed": bool(stale or spare) or before != after, "diff": diff}


def stop(units: Sequence[str]) -> Json:
    if found := busy(units):
        run(["systemctl", "disable", "--now", *found], timeout=None)
    return {"changed": bool(found)}


def _write(path: Path, text: str) -> None:
    """Only what differs is written, so that a node with a full disk can still return to what it had."""
    if read_text(path) != text:
        write_bytes(path, text.encode())


def switch(wanted: Bundle, units: Sequence[str]) -> None:
    """Make `wanted` the deployment."""
    document = wanted.document
    if document["units"]:
        folder = paths.RELEASES / document["release"]
        if not set(running()) & set(units):
            release.adopt_replacement(folder)
        release.require_receipt(folder)
        if "vllm-serve" in units and not artifact.receipt(Path(document["model"]["path"])):
            raise NodeError(f"The model {document['model']['path']} is not complete. Run the model role first.")
        service_folder(paths.CACHE / document["release"])
        credentials.use_env(wanted.secret_env)
        for unit, text in wanted.unit_files.items():
            _write(unit_file(unit), text)
            overrides.set_up(unit, "container" in document["units"][unit])
        _write(paths.DEPLOYMENT, render(document))
        release.point("current", document["release"])
    else:
        remove(paths.DEPLOYMENT)
    for unit in ours(units):
        if unit not in document["units"]:
            overrides.set_up(unit, False)
            remove(unit_file(unit))


def watch(units: Sequence[str], fresh: Sequence[str] = ()) -> Json:
    """From when on, and from which count on, a restart of the deployment's `units` is a failure."""
    states = systemd.show([unit for unit in units if unit in present().document["units"]])
    restarts = {unit: 0 if unit in fresh else int(state["NRestarts"]) for unit, state in states.items()}
    return {"since": time.time(), "restarts": restarts}


def start(units: Sequence[str]) -> Json:
    """Start those of `units` that the deployment has."""
    wanted = [unit for unit in units if unit in present().document["units"]]
    idle = [unit for unit, state in systemd.show(wanted).items() if not systemd.alive(state)]
    watched = watch(units, idle)
    if idle:
        attempt(["systemctl", "reset-failed", *idle])
        run(["systemctl", "enable", "--now", *idle])  # enabling also reloads the unit files
    return {"changed": bool(idle), "watch": watched}
