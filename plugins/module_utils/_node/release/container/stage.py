"""The release job for an image: one node builds it, the others copy its layers, and each loads it into Docker."""

import grp
import pwd
import time
from pathlib import Path

from ...base.errors import NodeError
from ...base.jobs import Job
from ...base.store import remove, write_bytes, write_json
from ...schema import paths
from ...schema.job_specs import ImageJob
from ...schema.json_values import Json
from ...transfer import artifact, peer_copy
from .. import release_folders
from . import archive, build, docker, fetch


def lacks_ray(image: Json) -> str:
    """Return an error message if the image has no Ray; empty if it has."""
    if image["programs"]["ray"]:
        return ""
    return f"{image['name']} has no Ray. Set spark_executor: native, or choose an image that has it."


def _make(job: Job[ImageJob], folder: Path) -> None:
    pin, draft = fetch.obtain(job), docker.tag("draft")
    docker.ask("rmi", draft)
    found = build.derive(job, pin["tag"], draft)
    try:
        remove(folder)
        artifact.unseal(folder)
        size = (docker.inspect(draft) or {}).get("Size", 0)
        artifact.require_space(folder, size)
        with (
            job.filling("saving the image", folder, size),
            docker.piped(f"Could not save {pin['name']}.", "save", draft, writing=False) as saved,
        ):
            files, manifest = archive.split(saved, folder)
            saved.read()
        tag = docker.tag(manifest["Config"][:16])
        docker.do(f"Could not name {pin['name']}.", "tag", draft, tag)
    finally:
        docker.ask("rmi", draft)
    meta = {"name": pin["name"], "folder": folder.name, "pin": pin, "manifest": manifest}
    artifact.seal(folder, files, {**found, **meta, "tag": tag, "layers": docker.layers(tag)})


def with_account(text: str, line: str) -> str:
    """Return a passwd or group file with `line` added, replacing entries of the same name or id."""
    name, _, number = line.split(":")[:3]
    rows = (row.split(":") for row in text.splitlines())
    return "".join(f"{':'.join(row)}\n" for row in rows if row[0] != name and row[2:3] != [number]) + f"{line}\n"


def _install(release_id: str, image: Json, folder: Path) -> None:
    remove(folder)
    folder.mkdir()
    user, group = pwd.getpwnam(paths.USER), grp.getgrnam(paths.USER)  # the numbers differ between nodes
    accounts = {
        "passwd": f"{paths.USER}:x:{user.pw_uid}:{user.pw_gid}::{paths.CACHE / release_id}:/bin/sh",
        "group": f"{paths.USER}:x:{group.gr_gid}:",
    }
    for name, line in accounts.items():
        write_bytes(folder / name, with_account(image["accounts"][name], line).encode())
    receipt = {
        "id": release_id,
        "vllm": image["packages"].get("vllm", "unknown"),
        "image": {key: value for key, value in image.items() if key not in ("accounts", "amended")},
        "amended": image["amended"],
        "packages": None,
        "lock_sha256": image["manifest"]["Config"],  # it names every layer, as a lock names every wheel
        "nccl": None,
        "replaced": [],
        "created": time.time(),
    }
    write_json(folder / paths.RECEIPT, receipt)


def stage(job: Job[ImageJob]) -> None:
    spec = job.spec
    step, final = spec["image"], paths.RELEASES / spec["id"]
    folder = artifact.folder_of(step)
    if not artifact.is_ready(step):
        if step["from"]:
            peer_copy.copy(job, step)
        else:
            _make(job, folder)
    image = release_folders.require_receipt(folder)["meta"]
    if spec["ray"] and lacks_ray(image):
        raise NodeError(lacks_ray(image))
    job.step("giving the image to Docker")
    archive.ensure_loaded(image)
    if spec["install"] or (artifact.receipt(final) or {}).get("image", {}).get("tag") != image["tag"]:
        _install(spec["id"], image, release_folders.replacement(final))
        if final.name not in release_folders.linked_in_any_slot("current"):
            release_folders.adopt_replacement(final)
