"""Copy a folder from a peer over the fabric: several streams over both halves, every file verified."""

import contextlib
import itertools
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from ..base import run_lock
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import attempt, complaint
from ..base.store import flush, read_json
from ..schema import paths
from ..schema.job_specs import Folder, FolderStep, JobStatus, Offer, Peer
from ..schema.json_values import Json
from . import artifact, download, share
from .filling import Filling, for_each, total_of

_PATIENCE = 300
_FLUSH_SECONDS = 0.2
_NO_SUCH_FILE = 23  # rsync's status for a partial transfer


def _rsync(address: str, remote: str, target: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """Copy one file. The name travels on standard input, where rsync expands no wildcards."""
    module, _, name = remote.partition("/")
    source = f"rsync://{share.LOGIN}@{address}:{share.PORT}/{module}/"
    command = ["rsync", "--contimeout=10", "--timeout=120", "--from0", "--files-from=-", "--no-relative", *options]
    if not (secret := share.secret()):  # the fabric may not be up yet, and the address would lead to the LAN
        return subprocess.CompletedProcess(command, 1, "", "The run that let the nodes copy has ended.")
    return attempt([*command, source, f"{target}/"], {"RSYNC_PASSWORD": secret}, timeout=None, stdin=name)


def _unreachable(origin: Peer, done: subprocess.CompletedProcess[str]) -> NodeError:
    return NodeError(
        f"Could not copy from {origin['node']} ({', '.join(origin['addresses'])}, TCP port {share.PORT}). Check the "
        f"cable and any firewall there, and run again; what has arrived is kept.\n{complaint(done, 4)}"
    )


def _receipt(step: Folder, origin: Peer, scratch: Path) -> Json | None:
    _rsync(origin["addresses"][0], f"{step['kind']}/{step['id']}/{paths.RECEIPT}", scratch, "--ignore-times")
    found = artifact.receipt(scratch)
    return found if found and step.get("digest") in (None, found["digest"]) else None


def _statuses(job: Job, origin: Peer, scratch: Path) -> Iterator[JobStatus]:
    """Poll the status of the same job on a peer, and yield each answer. It is empty if the peer has no such job."""
    last_answer = time.monotonic()
    while True:
        asked = _rsync(origin["addresses"][0], f"status/{job.name}.json", scratch, "--ignore-times")
        if asked.returncode in (0, _NO_SUCH_FILE):
            status = cast(JobStatus, read_json(scratch / f"{job.name}.json") or {})
            yield status
            last_answer = time.monotonic()
            if status.get("state") == "failed":
                raise NodeError(f"The {job.name} step failed on {origin['node']}, which this node copies from.")
        elif run_lock.holder() and not share.secret():  # the run has other work before the copies
            last_answer = time.monotonic()
        elif time.monotonic() - last_answer > _PATIENCE:
            raise _unreachable(origin, asked)
        time.sleep(0.5)


def _offer(status: JobStatus, step: Folder) -> Offer | None:
    offer = status.get("offer")
    return offer if offer and offer["id"] == step["id"] else None


def _progress(job: Job, step: Folder, origin: Peer) -> Iterator[Offer | Json]:
    """Yield the peer's offers while it fills its folder, and last its receipt."""
    with tempfile.TemporaryDirectory() as name:
        scratch, found = Path(name), _receipt(step, origin, Path(name))
        # Read the status before the receipt: a job that ends between the two reads has left its receipt.
        for status in () if found else _statuses(job, origin, scratch):
            if found := _receipt(step, origin, scratch):
                break
            if (offer := _offer(status, step)) and offer["stage"] == "filling" and status["state"] == "running":
                yield offer
    assert found is not None
    yield found | {"total": total_of(found["files"])}


@contextlib.contextmanager
def _flushing(path: Path) -> Iterator[None]:
    """Flush a file to disk repeatedly while it arrives, instead of all at once afterwards."""
    ended = threading.Event()

    def rounds() -> None:
        while not ended.wait(_FLUSH_SECONDS):
            with contextlib.suppress(FileNotFoundError):
                flush(path)

    with ThreadPoolExecutor(1) as pool:
        flushing = pool.submit(rounds)
        try:
            yield
        finally:
            ended.set()
        flushing.result()


def _copy_file(filling: Filling, origin: Peer, address: str, name: str, entry: Json) -> None:
    target, step = filling.folder / name, filling.step
    mismatches, deadline = 0, None
    if download.note_of(target).exists():  # it has holes
        download.discard(target)
    while mismatches <= 2:
        size = target.stat().st_size if target.exists() else -1
        if size >= entry["size"]:
            if filling.accept(name, entry):
                return
            size, mismatches = -1, mismatches + 1
        # rsync's own checksum would only repeat the SHA-256 above.
        mode = ["--append"] if size > 0 else ["--inplace", "--whole-file", "--checksum-choice=none"]
        remote = f"{step['kind']}/{step['id']}/{name}"
        with _flushing(target):
            done = _rsync(address, remote, target.parent, "--perms", "--chmod=a+r,go-w", *mode)
        if "No space left on device" in done.stderr:
            raise NodeError(f"The disk is full at {target}. Free some space and run again; what has arrived is kept.")
        if done.returncode == 0 and target.stat().st_size < entry["size"]:
            mismatches += 1
        elif done.returncode:
            deadline = deadline or time.monotonic() + _PATIENCE
            if time.monotonic() > deadline or done.returncode == _NO_SUCH_FILE or not target.parent.is_dir():
                raise _unreachable(origin, done)
            time.sleep(1)
    raise NodeError(f"{name} from {origin['node']} does not match its checksum; its copy is damaged.")


def fetch(filling: Filling, origin: Peer, files: Mapping[str, Json]) -> None:
    """Copy files that a peer has into the folder."""
    addresses = dict(zip(sorted(files), itertools.cycle(origin["addresses"])))
    for_each(files, lambda name, entry: _copy_file(filling, origin, addresses[name], name, entry))


def cached_files_of(job: Job, step: Folder, lender: Peer) -> dict[str, Json]:
    """Wait until a peer has looked through its caches, and return the files that it found."""
    job.step(f"waiting for {lender['node']} to look through its caches")
    with tempfile.TemporaryDirectory() as scratch:
        for status in _statuses(job, lender, Path(scratch)):
            offer = _offer(status, step)
            if status.get("state") == "done" or (offer and offer["stage"] != "gathering"):
                break
    return offer["files"] if offer else {}


def follow(filling: Filling, origin: Peer) -> None:
    """Make the folder equal to the peer's, and take each file as soon as the peer has it."""
    job, folder = filling.job, filling.folder
    with filling.writing() as unfinished:  # delete an outdated receipt now, before our own peers trust it
        if not unfinished:
            return
    job.step(f"waiting for {origin['node']}")
    offers = _progress(job, filling.step, origin)
    first = next(offers)  # now the peer holds the folder's lock, so on a share we cannot take it first
    with filling.writing() as unfinished, job.filling(f"copying from {origin['node']}", folder, first["total"]):
        if not unfinished:
            return
        filling.announce("filling", first["total"])
        for offer in itertools.chain([first], offers):
            lacking = filling.gather(offer["files"])
            artifact.require_space(folder, total_of(offer["files"]))
            fetch(filling, origin, lacking)
        filling.seal(offer["files"], cast(Json, offer)["meta"])


def copy(job: Job, step: FolderStep) -> None:
    """Make the folder of `step` equal to the one on its peer."""
    assert step["from"] is not None
    follow(Filling(job, step), step["from"])
