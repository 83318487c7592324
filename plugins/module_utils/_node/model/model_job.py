"""The model job: put a model's files on this node, from the owner's caches, a peer, a folder or the Hub."""

from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import run
from ..base.store import FORMAT, file_sha256, read_json, write_json
from ..schema.job_specs import ModelJob
from ..schema.json_values import Json
from ..schema.paths import PIN
from ..transfer import artifact, peer_copy
from ..transfer.download import CONNECTIONS, discard, download
from ..transfer.filling import Filling, for_each, total_of
from ..transfer.web import Client, Refused, host_of
from . import weight_store
from .hub import Hub, endpoint
from .model_filling import ModelFilling


def _download(filling: Filling, connections: Executor, name: str, entry: Json) -> None:
    hub, (model, commit, file) = Hub(filling.job.downloads, filling.job.retry_policy), entry["hub"]
    for _ in range(2):
        try:
            download(hub.client, hub.url(model, commit, file), filling.folder / name, entry["size"], connections)
        except Refused as refusal:
            raise hub.explain(refusal, model, commit) from None
        if filling.accept(name, entry):
            return
    raise NodeError(f"{file} of {model} does not match the Hub's checksum, even when downloaded again.")


def _fetch(client: Client, entry: Json, target: Path) -> str:
    target.unlink(missing_ok=True)
    download(client, entry["url"], target)
    return file_sha256(target)


def _import(source: Path, target: Path) -> str:
    """Copy a local file, not link it: the service cannot read a home folder, and the owner may edit the original."""
    checksum = file_sha256(source)
    if not target.exists() or file_sha256(target) != checksum:
        target.unlink(missing_ok=True)
        run(["cp", "--reflink=auto", "--no-preserve=mode", "--dereference", source, target], timeout=None)
        if file_sha256(target) != checksum:
            raise NodeError(f"{source} changed while it was being copied. Run again when it is complete.")
    return checksum


def _obtain(filling: Filling, connections: Executor, name: str, entry: Json) -> None:
    if "hub" in entry:
        return _download(filling, connections, name, entry)
    job, target = filling.job, filling.folder / name
    # The Hub's token is for the Hub alone.
    client = Client(job.downloads["env"], retry_policy=job.retry_policy)
    checksum = _import(Path(entry["path"]), target) if "path" in entry else _fetch(client, entry, target)
    if entry.get("sha256", checksum) != checksum:
        raise NodeError(f"{target.name} has the SHA-256 {checksum}, and spark_model_files expects {entry['sha256']}.")
    filling.add(name, checksum)


def _host(job: Job, entry: Json) -> str:
    return host_of(endpoint(job.downloads) if "hub" in entry else entry["url"])


def _without_checksum(model: Json) -> list[str]:
    return [name for name, entry in model["files"].items() if "xet" in entry and "sha256" not in entry]


def _pin(job: Job[ModelJob], folder: Path, model: Json) -> None:
    if (before := read_json(folder / PIN) or {}) != model | {"format": FORMAT}:
        for name in _without_checksum(model):  # it could be another commit's file of the same size
            if before.get("files", {}).get(name) != model["files"][name]:
                discard(folder / name)
        write_json(folder / PIN, model)
        if not job.spec.get("is_offline"):  # the description is new, so its hosts have just answered the preflight
            job.retry_policy.answered |= {_host(job, entry) for entry in model["files"].values() if "path" not in entry}


def _gather(filling: ModelFilling, model: Json) -> None:
    """Collect the model's files that are already on this node or in its peers' caches."""
    job, files = filling.job, model["files"]
    with filling.writing() as unfinished, job.filling("looking for files that are here already", filling.folder):
        if unfinished:
            filling.claim(files)
            _pin(job, filling.folder, model)
            filling.gather(files)
    for lender in job.spec.get("lenders", ()):
        offered = peer_copy.cached_files_of(job, filling.step, lender)
        with filling.writing() as unfinished, job.filling(f"copying from {lender['node']}'s caches", filling.folder):
            if unfinished:
                peer_copy.fetch(
                    filling, lender, filling.gather({name: offered[name] for name in offered if name in files})
                )
    filling.announce("gathered")


def _complete(filling: Filling, model: Json) -> None:
    """Fetch the missing files. They get the connections in turn, so peers can copy one while the next arrives."""
    job, folder, total = filling.job, filling.folder, total_of(model["files"])
    lacking = filling.lacking(model["files"])
    artifact.require_space(folder, total)
    filling.announce("filling", total)
    local = all("path" in entry for entry in lacking.values())
    with job.filling("copying" if local else "downloading", folder, total), ThreadPoolExecutor(CONNECTIONS) as pool:
        try:
            for_each(lacking, lambda name, entry: _obtain(filling, pool, name, entry), CONNECTIONS)
        except NodeError as error:
            notes = [f"{path} would have served, but does not match its checksum." for path in filling.caches.corrupt]
            raise NodeError(" ".join([str(error), *notes[:3]])) from None
    if arrived := {name: model["files"][name] | filling.files[name] for name in _without_checksum(model)}:
        job.log(f"The Hub has no SHA-256 for {', '.join(arrived)}. Checked by size; later copies must equal these.")
        write_json(folder / PIN, model | {"files": model["files"] | arrived})
    filling.seal(filling.files | artifact.measure(folder, [PIN]), {"name": model["name"], "commit": model["commit"]})


def stage(job: Job[ModelJob]) -> None:
    step, model = job.spec["model"], job.spec["description"]
    filling = ModelFilling(job, step, job.spec.get("caches", ()))
    with weight_store.mounted():
        if model:
            _gather(filling, model)
        if job.spec.get("only_lends"):
            return
        if step["from"]:
            return peer_copy.follow(filling, step["from"])
        assert model is not None
        with filling.writing() as unfinished:
            if unfinished:
                _complete(filling, model)
