"""Run long steps as transient systemd services, so that they overlap and outlive the SSH connection."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, cast

from ..schema import paths
from ..schema.job_specs import JobStatus, Offer, kind_of
from ..schema.json_values import Json, digest
from . import memory_limit, systemd
from .errors import NodeError, describe
from .process import redact
from .retries import RetryPolicy
from .store import human, read_json, tree_size, write_json

# Staging runs beside a serving model, so it has low CPU and disk priority, and is killed first when memory runs out.
_BACKGROUND = ("Nice=10", "IOSchedulingPriority=7", "OOMScoreAdjust=1000", "UMask=0022")
_STAGING = ("model", "nccl", "release", "store", "system")
_RATE_SECONDS = 30  # the window over which a transfer rate is averaged
if TYPE_CHECKING:  # a plain `Job` may have any spec; Python 3.11 knows no default for a TypeVar
    import typing_extensions

    _Spec = typing_extensions.TypeVar("_Spec", bound=Mapping[str, object], default=Any)
else:
    _Spec = TypeVar("_Spec")


def unit(name: str) -> str:
    return f"gb10-job-{name}"


def log_path(name: str) -> Path:
    return paths.LOGS / f"{name}.log"


def status(name: str) -> JobStatus:
    return cast(JobStatus, read_json(paths.STATUS / f"{name}.json") or {"state": "absent", "step": ""})


def _write_status(name: str, **fields: Unpack[JobStatus]) -> None:
    write_json(paths.STATUS / f"{name}.json", {**status(name), **fields})


def _digests(spec: Mapping[str, object], keys: Iterable[str]) -> dict[str, str]:
    return {key: digest(spec.get(key)) for key in keys}


def start(name: str, spec: Mapping[str, object], downloads: Json, properties: Sequence[str] | None = None) -> bool:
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
        properties = [*_BACKGROUND, f"Slice={memory_limit.SLICE}"]
        known = (path.stem for path in paths.STATUS.glob("*-*.json") if kind_of(path.stem) in _STAGING)
        if not any(systemd.is_alive(unit(other)) for other in (*_STAGING, *known)):
            memory_limit.limit_staging()
    write_json(paths.JOBS / f"{name}.json", {"spec": spec, "downloads": downloads}, 0o600)
    kills = memory_limit.kills()
    _write_status(
        name, state="running", step="starting", error="", identity=identity, narrowed=None, kills=kills, offer=None
    )
    systemd.spawn(unit(name), [paths.RUNTIME, "job", name], properties)
    return True


def _memory_error(name: str) -> str:
    """Return an out-of-memory message if the kernel, which picks our jobs first, killed a process during the job."""
    now = memory_limit.kills()
    if kind_of(name) not in _STAGING or now <= status(name).get("kills", now):
        return ""
    return (
        f"The {name} step ran out of memory: the kernel killed a process while it ran. Staging only gets the memory "
        f"that a serving model leaves. {memory_limit.REMEDY}\n"
    )


def outcome(name: str) -> JobStatus:
    """Return a job's status, with a job that vanished counted as failed."""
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
    """Wait up to `seconds` for jobs to end, and return their progress. Raise as soon as one has failed."""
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


def amount(size: int, total: int | None, rate: float) -> str:
    """Describe how much has arrived, how fast, and how long the rest will take."""
    words = human(size) + (f" of {human(total)}" if total else "")
    if rate < 2**10:
        return words
    left = max((total or 0) - size, 0) / rate
    rest = f"{left:.0f} s" if left < 100 else f"{left / 60:.0f} min" if left < 6000 else f"{left / 3600:.1f} h"
    return f"{words}, {human(rate)}/s" + (f", {rest} left" if total else "")


class Job(Generic[_Spec]):
    """The context of a running job: its inputs, its log and its progress line."""

    def __init__(self, name: str, spec: _Spec, downloads: Json) -> None:
        self.name, self.spec, self.downloads = name, spec, downloads
        self._log = os.fdopen(os.open(log_path(name), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640), "wb", 0)
        self.retry_policy = RetryPolicy(self._pause)
        self._step = "starting"
        self._waits: list[str] = []  # one for each thread that pauses
        self._showing = threading.Lock()

    def clean(self, text: str) -> str:
        return redact(text, self.downloads.get("secrets", ()))

    def log(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not hide the error that it causes
            self._log.write(self.clean(line).encode() + b"\n")

    def step(self, text: str) -> None:
        self._step = text
        self._show()

    def _show(self) -> None:
        with self._showing:
            _write_status(self.name, step=self.clean(", ".join([self._step, *self._waits[:1]])))

    def _pause(self, seconds: float, why: str) -> None:
        self.log(why)
        self._waits.append(why)
        self._show()
        time.sleep(seconds)
        self._waits.remove(why)
        self._show()

    def offer(self, offer: Offer) -> None:
        """Publish, in the job's status, the files that peers may already copy."""
        with self._showing:
            _write_status(self.name, offer=offer)

    def narrow(self, *keys: str) -> None:
        """Let a later run compare only these inputs when it decides whether the same job is still running.

        The job's own progress changes the other inputs in that run's plan.
        """
        _write_status(self.name, narrowed=_digests(self.spec, keys))

    @contextlib.contextmanager
    def filling(self, text: str, folder: Path, total: int | None = None) -> Iterator[None]:
        """Show how far a folder has grown while the body runs."""
        done = threading.Event()

        def watch() -> None:
            sizes = collections.deque([(time.monotonic(), tree_size(folder))], _RATE_SECONDS)
            while not done.wait(1):
                (then, before), now, size = sizes[0], time.monotonic(), tree_size(folder)
                sizes.append((now, size))
                self.step(f"{text}, {amount(size, total, (size - before) / (now - then))}")

        self.step(text)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def execute(name: str, work: Callable[[Job], None]) -> int:
    """Do a job's work inside its service, and record how it ended."""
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
