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
from .store import FORMAT, Json, file_sha256, read_json, write_json
from .web import Client, Refused


def _verified(path: Path, entry: Json) -> str | None:
    """The file's SHA-256, if it is the file that the Hub described."""
    if "blob" in entry:
        data = path.read_bytes()
        blob = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
        return hashlib.sha256(data).hexdigest() if blob == entry["blob"] else None
    return str(entry["sha256"]) if file_sha256(path) == entry["sha256"] else None


def _download(hub: Hub, entry: Json, target: Path) -> str:
    model, commit, name = entry["hub"]
    for _ in range(2):
        try:
            hub.client.download(hub.url(model, commit, name), target, entry["size"])
        except Refused as refusal:
            raise hub.explain(refusal, model, commit) from None
        checksum = _verified(target, entry)
        if checksum:
            return checksum
        target.unlink()
    raise NodeError(f"{name} of {model} does not match the Hub's checksum, even when downloaded again.")


def _fetch(client: Client, entry: Json, target: Path) -> str:
    if not (target.exists() and file_sha256(target) == entry.get("sha256")):
        target.unlink(missing_ok=True)
        client.download(entry["url"], target)
    return file_sha256(target)


def _import(source: Path, target: Path) -> str:
    """Copy the data, not a link: the service cannot read a home folder, and the owner may edit the original."""
    checksum = file_sha256(source)
    if not target.exists() or file_sha256(target) != checksum:
        target.unlink(missing_ok=True)
        run(["cp", "--reflink=auto", "--no-preserve=mode", "--dereference", source, target], timeout=None)
        if file_sha256(target) != checksum:
            raise NodeError(f"{source} changed while it was being copied. Run again when it is complete.")
    return checksum


def _obtain(downloads: Json, entry: Json, target: Path) -> str:
    if "hub" in entry:
        return _download(Hub(downloads), entry, target)
    # The Hub's token is for the Hub alone.
    checksum = (
        _import(Path(entry["path"]), target) if "path" in entry else _fetch(Client(downloads["env"]), entry, target)
    )
    if entry.get("sha256", checksum) != checksum:
        raise NodeError(f"{target.name} has the SHA-256 {checksum}, and spark_model_files expects {entry['sha256']}.")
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
    if read_json(folder / PIN) != model | {"format": FORMAT}:
        write_json(folder / PIN, model)
    local = all("path" in entry for entry in model["files"].values())

    def fetch(name: str) -> tuple[str, Json]:
        target = folder / name
        checksum = _obtain(job.downloads, model["files"][name], target)
        return name, {"size": target.stat().st_size, "sha256": checksum}

    with job.filling("copying" if local else "downloading", folder, total), ThreadPoolExecutor(8) as pool:
        try:
            files = dict(pool.map(fetch, model["files"]))
        finally:
            pool.shutdown(cancel_futures=True)
    artifact.seal(folder, files | artifact.measure(folder, [PIN]), {"name": model["name"], "commit": model["commit"]})
