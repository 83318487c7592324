"""Long steps run on the node as transient services, so that they overlap and outlive the SSH connection."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from . import headroom, paths, systemd
from .errors import NodeError, describe
from .process import redact
from .store import Json, digest, human, read_json, tree_size, write_json

# Staging runs beside a serving model: it yields the processor and the disk, and is the first to go without memory.
_BACKGROUND = ("Nice=10", "IOSchedulingPriority=7", "OOMScoreAdjust=1000", "UMask=0022")
_STAGING = ("model", "nccl", "release", "system")


def unit(name: str) -> str:
    return f"gb10-job-{name}"


def log_path(name: str) -> Path:
    return paths.LOGS / f"{name}.log"


def status(name: str) -> Json:
    return read_json(paths.STATUS / f"{name}.json") or {"state": "absent", "step": ""}


def _write_status(name: str, **fields: object) -> None:
    write_json(paths.STATUS / f"{name}.json", {**status(name), **fields})


def _digests(spec: Json, keys: Iterable[str]) -> dict[str, str]:
    return {key: digest(spec.get(key)) for key in keys}


def start(name: str, spec: Json, downloads: Json, properties: Sequence[str] | None = None) -> bool:
    """Start a job, unless the same one is still running from an earlier run.

    Without `properties` of its own it is a staging job, and shares one memory limit with the others.
    """
    identity, earlier = digest([spec, downloads]), outcome(name)
    narrowed = earlier.get("narrowed")
    same = narrowed == _digests(spec, narrowed) if narrowed is not None else earlier.get("identity") == identity
    if same and earlier["state"] == "running":
        return False
    systemd.stop(unit(name))
    if properties is None:
        properties = [*_BACKGROUND, f"Slice={headroom.SLICE}"]
        if not any(systemd.is_alive(unit(other)) for other in _STAGING):
            headroom.limit_staging()
    write_json(paths.JOBS / f"{name}.json", {"spec": spec, "downloads": downloads}, 0o600)
    kills = headroom.kills()
    _write_status(name, state="running", step="starting", error="", identity=identity, narrowed=None, kills=kills)
    systemd.spawn(unit(name), [paths.RUNTIME, "job", name], properties)
    return True


def _memory_error(name: str) -> str:
    """Our jobs are the kernel's first choice, so a kill since the start of a failed job is its likely cause."""
    now = headroom.kills()
    if name not in _STAGING or now <= status(name).get("kills", now):
        return ""
    return (
        f"The {name} step ran out of memory: the kernel killed a process while it ran. Staging only gets the memory "
        f"that a serving model leaves. {headroom.REMEDY}\n"
    )


def outcome(name: str) -> Json:
    """A job's status, with a job that vanished counted as failed."""
    alive = systemd.is_alive(unit(name))
    found = status(name)
    if found["state"] in ("running", "absent") and not alive:
        error = _memory_error(name) or (
            f"The {name} step ended without a result: the node restarted, or the step was stopped. "
            f"See {log_path(name)} and run again; finished work is kept."
        )
        return {**found, "state": "failed", "error": error.strip()}
    return found


def wait(names: Sequence[str], seconds: float) -> Json:
    """Watch jobs for a while. Raises as soon as one has failed."""
    deadline = time.monotonic() + seconds
    while True:
        found = {name: outcome(name) for name in names}
        errors = dict.fromkeys(job["error"] for job in found.values() if job["state"] == "failed")
        if errors:
            raise NodeError("\n\n".join(errors))
        steps = [f"{name}: {job['step']}" for name, job in found.items() if job["state"] == "running"]
        if not steps or time.monotonic() > deadline:
            return {"finished": not steps, "progress": "; ".join(steps)}
        time.sleep(0.1)


class Job:
    """A job's view of itself: its inputs, its log and its progress line."""

    def __init__(self, name: str, spec: Json, downloads: Json) -> None:
        self.name, self.spec, self.downloads = name, spec, downloads
        self._log = os.fdopen(os.open(log_path(name), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640), "wb", 0)

    def clean(self, text: str) -> str:
        return redact(text, self.downloads.get("secrets", ()))

    def log(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not hide the error that it causes
            self._log.write(self.clean(line).encode() + b"\n")

    def step(self, text: str) -> None:
        _write_status(self.name, step=self.clean(text))

    def narrow(self, *keys: str) -> None:
        """Say that only these inputs still matter. The job's own progress changes the others in a later run's plan."""
        _write_status(self.name, narrowed=_digests(self.spec, keys))

    @contextlib.contextmanager
    def filling(self, text: str, folder: Path, total: int | None = None) -> Iterator[None]:
        """Show how far a folder has grown while the body runs."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(1):
                self.step(f"{text}, {human(tree_size(folder))}" + (f" of {human(total)}" if total else ""))

        self.step(text)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def execute(name: str, work: Callable[[Job], None]) -> int:
    """The body of a job's service."""
    given = read_json(paths.JOBS / f"{name}.json") or {}
    (paths.JOBS / f"{name}.json").unlink(missing_ok=True)  # it holds the download credentials
    try:
        work(Job(name, given["spec"], given["downloads"]))
    except Exception as error:
        expected = isinstance(error, (NodeError, OSError))
        text = describe(error) if expected else f"The {name} step hit a bug in gb10.cluster: {error!r}"
        text = _memory_error(name) + text
        _write_status(name, state="failed", error=redact(text, given.get("downloads", {}).get("secrets", ())))
        if not expected:
            raise
        return 1
    _write_status(name, state="done", step="done")
    return 0
