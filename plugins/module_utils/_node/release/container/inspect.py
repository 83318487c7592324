"""Read Docker, and look into a release's image and its running containers."""

import json
import os
import pwd
from collections.abc import Iterable
from pathlib import Path

from ...base import models
from ...base.errors import NodeError
from ...base.observe_host import disk
from ...base.process import attempt, complaint
from ...base.store import file_sha256, read_json
from ...drift import drift_lock, package_drift
from ...schema import paths, unit_names
from ...schema.json_values import Json
from ...schema.slots import Slot
from ...transfer import artifact
from .. import fp8_fallback
from . import archive, docker, in_container, run

PREFIX = "image-"
_SECONDS = 900


def _ask(folder: Path, image: Json, step: str, request: Json) -> Json:
    unit, options = f"look-{os.getpid()}", ["--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void"]
    given = run.opening(image, in_container.command("python", paths.RUNTIME, step), {}) + json.dumps(request)
    command = run.command(unit, folder.resolve(), [*options, run.mount(paths.RUNTIME)])
    command.remove(f"--cgroup-parent={unit_names.slice_of(unit)}")  # a slice would outlast it
    done = attempt(command, docker.ENVIRONMENT, _SECONDS, given)
    if done.returncode:
        docker.discard(unit)
    if not (found := in_container.answer(done.stdout)):
        raise NodeError(f"The Python of {image['name']} does not run as the user {paths.USER}:\n{complaint(done)}")
    return found


def kernels(folder: Path, image: Json, target: Json) -> Json:
    """Judge an image by the driver that it will load, which is its own where forward compatibility works."""
    archive.ensure_loaded(image)
    user = pwd.getpwnam(paths.USER)
    driver = run.forward_driver(image["tag"], image["programs"]["python"], image["env"], f"{user.pw_uid}:{user.pw_gid}")
    return _ask(folder, image, "check_kernels", run.seen_from_inside(target, driver)) | {"forward_driver": driver}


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


def _running_edits(release_id: str, image: Json) -> list[Json]:
    names = models.from_all(lambda slot: _containers(slot, release_id))
    return edits("".join(docker.ask("diff", name).stdout for name in names), image["sites"])


def release_drift(folder: Path, image: Json, files: bool, lock: str | None) -> Json:
    """Compare an image release with its receipt, as `drift.inspect` does. `files` hashes our copy of the layers."""
    if not archive.is_loaded(image):
        raise NodeError(docker.obstacle() or f"Docker no longer has {image['name']}; the next start loads it again.")
    packages = _ask(folder, image, "list_packages", {})["packages"]
    if lock is None:
        differences = package_drift.compare(packages, image["packages"], "the image's receipt")
    else:
        differences = package_drift.compare(packages, drift_lock.read(lock, image["python"]).versions, "the lock")
    differences += _running_edits(folder.resolve().name, image)
    copy = paths.ARTIFACTS["images"] / image["folder"]
    found = artifact.receipt(copy)
    intact = found is not None and artifact.intact(copy, found)
    if not found or not intact or (files and artifact.verify(copy)):
        raise NodeError(f"The copy of {image['name']} in {copy} is damaged. Run site.yml.")
    return {"packages": packages, "python": image["python"], "differences": differences, "ok": not differences}


def main_process(unit: str) -> str:
    return (
        docker.ask("container", "inspect", "--format={{.State.Pid}}", unit_names.container(unit)).stdout.strip() or "0"
    )


def installed() -> dict[str, Json]:
    """Return the receipts of the releases that are images."""
    receipts = {folder.name: artifact.receipt(folder) for folder in paths.RELEASES.glob(f"{PREFIX}*/")}
    return {
        name: {**found, "loaded": archive.is_loaded(image), "drifted": bool(_running_edits(name, image))}
        for name, found in receipts.items()
        if found and (image := found.get("image"))
    }


def describe_archive(path: Path) -> Json | None:
    """Return an archive's hash and size, hashing only a changed one. A deleted one counts as the last loaded."""
    receipts = sorted(paths.ARTIFACTS["images"].glob(f"*/{paths.RECEIPT}"), key=lambda file: -file.stat().st_mtime)
    pins = (found["meta"]["pin"] for file in receipts if (found := read_json(file)))
    known = [pin["archive"] for pin in pins if pin["name"] == str(path)]
    if not path.is_file():
        return next(iter(known), None)
    state = path.stat()
    stamp = f"{state.st_ino}-{state.st_size}-{state.st_ctime_ns}"
    same = next((each for each in known if each["stamp"] == stamp), None)
    return same or {"sha256": file_sha256(path), "size": state.st_size, "stamp": stamp}


def observe(name: str, is_head: bool) -> Json:
    obstacle = docker.obstacle()
    return {
        "obstacle": obstacle,
        "disk": None if obstacle else disk(docker.root()),
        "archive": describe_archive(Path(name)) if is_head and name.startswith("/") else None,
        "failed_probes": list(fp8_fallback.failed_probes()),
        "login": os.environ.get("SUDO_USER"),
    }
