"""Compare an image release and its running containers with its receipt."""

from collections.abc import Iterable
from pathlib import Path

from ...base import models
from ...base.errors import NodeError
from ...base.store import read_json
from ...drift import drift_lock, package_drift
from ...schema import paths, unit_names
from ...schema.json_values import Json
from ...schema.slots import Slot
from ...transfer import artifact
from . import archive, docker, questions


def edits(changes: str, sites: Iterable[str]) -> list[Json]:
    """Return the packages that `docker diff` shows as changed. It also lists each changed file's folders."""
    changed = {Path(line[2:]): line[0] for line in changes.splitlines() if "__pycache__" not in line}
    parents = {Path(line[2:]).parent for line in changes.splitlines()}
    by_package: dict[str, list[str]] = {}
    for path in sorted(changed.keys() - parents):
        if site := next((site for site in sites if path.parent.is_relative_to(site)), None):
            by_package.setdefault(path.relative_to(site).parts[0].partition("-")[0], []).append(str(path))
    return [
        {
            "kind": "edited",
            "package": package,
            "message": f"{package} was changed in the running container: {found[0]}.",
            "files": found[:20],
            "count": len(found),
        }
        for package, found in by_package.items()
    ]


def _containers(slot: Slot, release_id: str) -> list[str]:
    units = (read_json(slot.own(paths.DEPLOYMENT)) or {}).get("units", {})
    return [unit_names.container(slot.unit(unit)) for unit, spec in units.items() if spec["release"] == release_id]


def running_edits(release_id: str, image: Json) -> list[Json]:
    names = models.from_all(lambda slot: _containers(slot, release_id))
    return edits("".join(docker.ask("diff", name).stdout for name in names), image["sites"])


def compare(folder: Path, image: Json, files: bool, lock: str | None) -> Json:
    """Compare an image release with its receipt and a lock. `files` hashes our copy of the layers."""
    if not archive.is_loaded(image):
        raise NodeError(docker.obstacle() or f"Docker no longer has {image['name']}; the next start loads it again.")
    packages = questions.ask(folder, image, "list_packages", {})["packages"]
    if lock is None:
        differences = package_drift.compare(packages, image["packages"], "the image's receipt")
    else:
        differences = package_drift.compare(packages, drift_lock.read(lock, image["python"]).versions, "the lock")
    differences += running_edits(folder.resolve().name, image)
    copy = paths.ARTIFACTS["images"] / image["folder"]
    found = artifact.receipt(copy)
    intact = found is not None and artifact.intact(copy, found)
    if not found or not intact or (files and artifact.verify(copy)):
        raise NodeError(f"The copy of {image['name']} in {copy} is damaged. Run site.yml.")
    return {"packages": packages, "python": image["python"], "differences": differences, "ok": not differences}
