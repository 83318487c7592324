"""The model job: put a model's files on this node, from a peer, a folder or the Hub."""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import artifact, peer_copy
from .errors import NodeError
from .hub import Hub
from .jobs import Job
from .model_source import PIN
from .process import run
from .store import Json, file_sha256, read_json, write_json
from .web import Refused


def _verified(path: Path, entry: Json) -> str | None:
    """The file's SHA-256, if it is the file that the Hub described."""
    if "blob" in entry:
        data = path.read_bytes()
        blob = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
        return hashlib.sha256(data).hexdigest() if blob == entry["blob"] else None
    return str(entry["sha256"]) if file_sha256(path) == entry["sha256"] else None


def _download(hub: Hub, model: Json, name: str, target: Path) -> str:
    entry = model["files"][name]
    for _ in range(2):
        try:
            hub.client.download(hub.url(model["name"], model["commit"], name), target, entry["size"])
        except Refused as refusal:
            raise hub.explain(refusal, model["name"], model["commit"]) from None
        checksum = _verified(target, entry)
        if checksum:
            return checksum
        target.unlink()
    raise NodeError(f"{name} of {model['name']} does not match the Hub's checksum, even when downloaded again.")


def _import(model: Json, name: str, target: Path) -> str:
    """Copy the data, not a link: the service cannot read a home folder, and the owner may edit the original."""
    source = Path(model["folder"], name)
    checksum = file_sha256(source)
    if not target.exists() or file_sha256(target) != checksum:
        target.unlink(missing_ok=True)
        run(["cp", "--reflink=auto", "--no-preserve=mode", "--dereference", source, target], timeout=None)
        if file_sha256(target) != checksum:
            raise NodeError(f"{source} changed while it was being copied. Run again when it is complete.")
    return checksum


def stage(job: Job) -> None:
    step = job.spec["model"]
    if step["from"]:
        peer_copy.copy(job, step)
        return
    model, folder = job.spec["description"], artifact.folder_of(step)
    total = sum(entry["size"] for entry in model["files"].values())
    artifact.unseal(folder)
    artifact.reuse(folder, model["files"])
    artifact.require_space(folder, total)
    if read_json(folder / PIN) != model:
        write_json(folder / PIN, model)
    hub = Hub(job.downloads)

    def fetch(name: str) -> tuple[str, Json]:
        target = folder / name
        checksum = _import(model, name, target) if model["folder"] else _download(hub, model, name, target)
        return name, {"size": target.stat().st_size, "sha256": checksum}

    with job.filling("copying" if model["folder"] else "downloading", folder, total), ThreadPoolExecutor(8) as pool:
        try:
            files = dict(pool.map(fetch, model["files"]))
        finally:
            pool.shutdown(cancel_futures=True)
    artifact.seal(folder, files | artifact.measure(folder, [PIN]), {"name": model["name"], "commit": model["commit"]})
