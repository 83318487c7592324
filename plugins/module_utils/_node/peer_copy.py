"""Copy a folder from a peer over the fabric: several streams over both halves, every file verified."""

from __future__ import annotations

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import artifact, share
from .errors import NodeError
from .jobs import Job
from .process import attempt, complaint
from .store import Json, file_sha256, read_json

_STREAMS = 8
_PATIENCE = 300
_NO_SUCH_FILE = 23  # rsync's status for a partial transfer


def _rsync(address: str, remote: str, target: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """One file. The name travels on standard input, where rsync expands no wildcards."""
    module, _, name = remote.partition("/")
    source = f"rsync://{share.LOGIN}@{address}:{share.PORT}/{module}/"
    command = ["rsync", "--contimeout=10", "--timeout=120", "--from0", "--files-from=-", "--no-relative", *options]
    environment = {"RSYNC_PASSWORD": share.secret() or "-"}
    return attempt([*command, source, f"{target}/"], environment, timeout=None, stdin=name)


def _unreachable(origin: Json, done: subprocess.CompletedProcess[str]) -> NodeError:
    return NodeError(
        f"Could not copy from {origin['node']} ({', '.join(origin['addresses'])}, TCP port {share.PORT}). Check the "
        f"cable and any firewall there, and run again; what has arrived is kept.\n{complaint(done, 4)}"
    )


def _receipt(step: Json, scratch: Path) -> Json | None:
    _rsync(step["from"]["addresses"][0], f"{step['kind']}/{step['id']}/{artifact.RECEIPT}", scratch, "--ignore-times")
    found = artifact.receipt(scratch)
    return found if found and step["digest"] in (None, found["digest"]) else None


def _await_receipt(job: Job, step: Json) -> Json:
    """Wait until the peer has the whole folder. It may still be downloading it."""
    origin = step["from"]
    job.step(f"waiting for {origin['node']}")
    last_answer = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        if found := _receipt(step, Path(scratch)):
            return found
        while True:
            # The status comes first: a job that ends between the two questions has left its receipt.
            asked = _rsync(origin["addresses"][0], f"status/{job.name}.json", Path(scratch), "--ignore-times")
            if asked.returncode in (0, _NO_SUCH_FILE):
                last_answer = time.monotonic()
                if found := _receipt(step, Path(scratch)):
                    return found
                if (read_json(Path(scratch, f"{job.name}.json")) or {}).get("state") == "failed":
                    raise NodeError(f"The {job.name} step failed on {origin['node']}, which this node copies from.")
            elif time.monotonic() - last_answer > _PATIENCE:
                raise _unreachable(origin, asked)
            time.sleep(0.5)


def _flushed_sha256(path: Path) -> str:
    """The disk writes the file out while the processor hashes it."""
    with ThreadPoolExecutor(1) as pool:
        flushing = pool.submit(artifact.flush, path)
        checksum = file_sha256(path)
        flushing.result()
    return checksum


def _copy_file(step: Json, address: str, name: str, entry: Json) -> None:
    target = artifact.folder_of(step) / name
    mismatches, deadline = 0, None
    while True:
        size = target.stat().st_size if target.exists() else -1
        if size >= entry["size"]:
            if _flushed_sha256(target) == entry["sha256"]:
                return
            target.unlink()
            size = -1
            mismatches += 1
        if mismatches > 2:
            raise NodeError(f"{name} from {step['from']['node']} does not match its checksum; its copy is damaged.")
        # rsync's own checksum would only repeat the SHA-256 above.
        mode = ["--append"] if size > 0 else ["--inplace", "--whole-file", "--checksum-choice=none"]
        remote = f"{step['kind']}/{step['id']}/{name}"
        done = _rsync(address, remote, target.parent, "--perms", "--chmod=a+r,go-w", *mode)
        if "No space left on device" in done.stderr:
            raise NodeError(f"The disk is full at {target}. Free some space and run again; what has arrived is kept.")
        if done.returncode == 0 and target.stat().st_size < entry["size"]:
            mismatches += 1
        elif done.returncode:
            deadline = deadline or time.monotonic() + _PATIENCE
            if time.monotonic() > deadline or done.returncode == _NO_SUCH_FILE:
                raise _unreachable(step["from"], done)
            time.sleep(1)


def copy(job: Job, step: Json) -> None:
    """Make the folder of `step` equal to the one on the peer `step["from"]`."""
    wanted = _await_receipt(job, step)
    folder, addresses = artifact.folder_of(step), step["from"]["addresses"]
    files = sorted(wanted["files"].items(), key=lambda item: -item[1]["size"])
    total = sum(entry["size"] for _, entry in files)
    artifact.unseal(folder)
    artifact.reuse(folder, wanted["files"])
    artifact.require_space(folder, total)
    with job.filling(f"copying from {step['from']['node']}", folder, total), ThreadPoolExecutor(_STREAMS) as pool:
        try:
            list(pool.map(lambda n: _copy_file(step, addresses[n % len(addresses)], *files[n]), range(len(files))))
        finally:
            pool.shutdown(cancel_futures=True)
    artifact.seal(folder, wanted["files"], wanted["meta"])
