"""Read Docker, and look into a release's image and its running containers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from .. import artifact, drift, drift_lock, fp8_fallback, paths
from ..errors import NodeError
from ..observe_host import disk
from ..process import attempt, complaint
from ..store import Json, file_sha256, read_json
from . import archive, docker, inside, run

PREFIX = "image-"
_SECONDS = 900


def _ask(folder: Path, image: Json, step: str, request: Json) -> Json:
    unit, options = f"look-{os.getpid()}", ["--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void"]
    given = run.opening(image, inside.command("python", paths.RUNTIME, step), {}) + json.dumps(request)
    command = run.command(unit, folder.resolve(), [*options, run.mount(paths.RUNTIME)])
    command.remove(f"--cgroup-parent={docker.slice_of(unit)}")  # a slice would outlast it
    done = attempt(command, docker.ENVIRONMENT, _SECONDS, given)
    if done.returncode:
        docker.discard(unit)
    if not (found := inside.answer(done.stdout)):
        raise NodeError(f"The Python of {image['name']} does not run as the user {paths.USER}:\n{complaint(done)}")
    return found


def kernels(folder: Path, image: Json, target: Json) -> Json:
    return _ask(folder, image, "check_kernels", target)


def edits(changes: str, sites: Iterable[str]) -> list[Json]:
    """The packages that the output of `docker diff` shows as changed. It also lists each changed file's folders."""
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


def _running_edits(release_id: str, image: Json) -> list[Json]:
    units = (read_json(paths.DEPLOYMENT) or {}).get("units", {})
    names = [docker.container(unit) for unit, spec in units.items() if spec["release"] == release_id]
    return edits("".join(docker.ask("diff", name).stdout for name in names), image["sites"])


def release_drift(folder: Path, image: Json, files: bool, lock: str | None) -> Json:
    """As `drift.inspect` gives it. With `files`, our copy of the layers is hashed."""
    if not archive.is_loaded(image):
        raise NodeError(docker.obstacle() or f"Docker no longer has {image['name']}; the next start loads it again.")
    packages = _ask(folder, image, "list_packages", {})["packages"]
    if lock is None:
        differences = drift.compare(packages, image["packages"], "the image's receipt")
    else:
        differences = drift.compare(packages, drift_lock.read(lock, image["python"]).versions, "the lock")
    differences += _running_edits(folder.resolve().name, image)
    copy = paths.ARTIFACTS["images"] / image["folder"]
    found = artifact.receipt(copy)
    intact = found is not None and artifact.intact(copy, found)
    if not found or not intact or (files and artifact.measure(copy, list(found["files"])) != found["files"]):
        raise NodeError(f"The copy of {image['name']} in {copy} is damaged. Delete that folder.")
    return {"packages": packages, "python": image["python"], "differences": differences, "ok": not differences}


def main_process(unit: str) -> str:
    return docker.ask("container", "inspect", "--format={{.State.Pid}}", docker.container(unit)).stdout.strip() or "0"


def survey() -> dict[str, Json]:
    """The receipts of the releases that are images."""
    receipts = {folder.name: artifact.receipt(folder) for folder in paths.RELEASES.glob(f"{PREFIX}*/")}
    return {
        name: {**found, "loaded": archive.is_loaded(image), "drifted": bool(_running_edits(name, image))}
        for name, found in receipts.items()
        if found and (image := found.get("image"))
    }


def describe_archive(path: Path) -> Json | None:
    """An archive is hashed only if it differs from one that was loaded. Once deleted, it means the last one."""
    receipts = sorted(paths.ARTIFACTS["images"].glob(f"*/{artifact.RECEIPT}"), key=lambda file: -file.stat().st_mtime)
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
