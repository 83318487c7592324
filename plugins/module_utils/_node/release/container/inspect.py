"""Report on Docker, a release's image and its running containers."""

import os
import pwd
from pathlib import Path

from ...base.observe_host import disk
from ...base.store import file_sha256, read_json
from ...schema import paths, unit_names
from ...schema.json_values import Json
from ...transfer import artifact
from .. import fp8_fallback
from . import archive, docker, image_drift, questions, run

PREFIX = "image-"


def kernels(folder: Path, image: Json, target: Json) -> Json:
    """Check an image's kernels against the driver that it will load: its own, if forward compatibility works."""
    archive.ensure_loaded(image)
    user = pwd.getpwnam(paths.USER)
    driver = run.forward_driver(image["tag"], image["programs"]["python"], image["env"], f"{user.pw_uid}:{user.pw_gid}")
    return questions.ask(folder, image, "check_kernels", run.target_with_image_driver(target, driver)) | {
        "forward_driver": driver
    }


def main_process(unit: str) -> str:
    return (
        docker.ask("container", "inspect", "--format={{.State.Pid}}", unit_names.container(unit)).stdout.strip() or "0"
    )


def installed() -> dict[str, Json]:
    """Return the receipts of the releases that are images."""
    receipts = {folder.name: artifact.receipt(folder) for folder in paths.RELEASES.glob(f"{PREFIX}*/")}
    return {
        name: {**found, "loaded": archive.is_loaded(image), "drifted": bool(image_drift.running_edits(name, image))}
        for name, found in receipts.items()
        if found and (image := found.get("image"))
    }


def describe_archive(path: Path) -> Json | None:
    """Return an archive's hash and size, hashing it only if it changed. If it is gone, return the last loaded one's."""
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
