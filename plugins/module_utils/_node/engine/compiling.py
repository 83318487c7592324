"""Detect that a node's ranks are compiling kernels, which extends the time allowed for a start or a token.

Processor time alone is no sign, because a rank that hangs in a collective spins. It counts together with one of:

- the process is a compiler;
- a file in the compile caches has been written;
- once the model is loaded, the busy thread is a rank's and keeps taking fresh memory. The driver's PTX compiler runs
  inside the rank, and writes only when it is done.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..base import credentials
from ..base.errors import NodeError
from ..schema import paths
from ..schema.deployments import Deployment
from ..schema.slots import Slot
from . import rank_processes

_COMPILERS = ("nvcc", "cicc", "ptxas", "cudafe++", "nvlink", "fatbinary", "cc1", "ninja")  # how their names begin
_RANKS = ("VLLM::Worker", "VLLM::EngineCor", "ray::RayWorker")  # the kernel cuts a name to 15 characters
_CACHES = ("CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "VLLM_CACHE_ROOT")
_NOT_KERNELS = ("python", "tmp", "modules", "modelinfos", ".config", "ray_bootstrap_config.yaml")
_BUSY = 0.05  # of one core
_MIN_FAULT_RATE = 250  # page faults per second; on FlashAttention-2, ptxas takes thousands until its heap has grown
_TICKS = os.sysconf("SC_CLK_TCK")
_ROUND = 1.0
_SCAN_PAUSE = 20  # times the length of a scan, so that large caches cost little


def _cache_folders(slot: Slot, document: Deployment) -> set[Path]:
    """Return the compile caches: the ranks' home folder, and any caches that the owner has put elsewhere."""
    home, found = paths.CACHE / document["release"], set()
    for env in (unit["env"] | credentials.env(slot) for unit in document["units"].values()):
        found |= {Path(env[name]) for name in _CACHES if env.get(name)}
        if base := env.get("FLASHINFER_WORKSPACE_BASE"):
            found.add(Path(base, ".cache/flashinfer"))
    return {home} | {folder for folder in found if not folder.is_relative_to(home)}


def _write_times(folder: str | Path) -> Iterator[float]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in _NOT_KERNELS or entry.name.endswith((".log", ".lock")):
                continue
            with contextlib.suppress(OSError):  # compilers delete their temporary files
                if entry.is_dir(follow_symlinks=False):
                    yield from _write_times(entry.path)
                else:
                    yield entry.stat(follow_symlinks=False).st_mtime


class CompileDetector:
    """Detects compiling by sampling a deployment's ranks and comparing each sample with the one before."""

    def __init__(self, slot: Slot, since: float | None = None) -> None:
        self._slot = slot
        self.loaded = False  # set by the caller once the weights are loaded, since loading also takes memory
        self.sign_at = -math.inf  # on the monotonic clock
        self.files = 0  # written after `since`
        self.scanned_at = since or time.time()
        self._scan_after = 0.0
        self._looked_at: float | None = None
        self._processes: dict[int, rank_processes.Process] = {}
        self._threads: dict[int, rank_processes.Process] = {}

    def seen_within(self, seconds: float) -> bool:
        """Tell whether there was a sign of compiling in the last `seconds`."""
        return time.monotonic() - self.sign_at <= seconds

    def _has_written_caches(self, document: Deployment) -> bool:
        began, now = time.monotonic(), time.time()
        if began < self._scan_after:
            return False
        times = (moment for folder in _cache_folders(self._slot, document) for moment in _write_times(folder))
        written = sum(self.scanned_at < moment <= now for moment in times)
        self.files, self.scanned_at = self.files + written, now
        self._scan_after = began + (time.monotonic() - began) * _SCAN_PAUSE
        return bool(written)

    def look(self, document: Deployment) -> bool:
        """Take a sample, and tell whether there was a sign of compiling since the last one."""
        now, running = time.monotonic(), rank_processes.processes(self._slot, document["units"])
        threads = [
            thread for found in running if found.name.startswith(_RANKS) for thread in rank_processes.threads(found)
        ]
        seconds = self._looked_at and now - self._looked_at
        sign = False
        if seconds:
            enough = _BUSY * seconds * _TICKS
            spent = [(p, p.ticks - (old.ticks if (old := self._processes.get(p.pid)) else 0)) for p in running]
            compiler = any(ticks > 0 and found.name.startswith(_COMPILERS) for found, ticks in spent)
            busy = sum(ticks for _, ticks in spent) >= enough
            if not busy:  # what was written meanwhile is not the ranks' work
                self.scanned_at = time.time()
            wrote = busy and self._has_written_caches(document)
            grew = self.loaded and any(
                thread.ticks - old.ticks >= enough and thread.faults - old.faults >= _MIN_FAULT_RATE * seconds
                for thread in threads
                if (old := self._threads.get(thread.pid))
            )
            sign = compiler or wrote or grew
        self._looked_at, self.sign_at = now, now if sign else self.sign_at
        self._processes, self._threads = ({each.pid: each for each in found} for found in (running, threads))
        return sign

    def follow(self, document: Callable[[], Deployment | None]) -> Callable[[], None]:
        """Keep sampling in a thread, so that a slow disk delays nothing else. Return the function that ends that."""
        ended = threading.Event()

        def rounds() -> None:
            while not ended.is_set():
                with contextlib.suppress(NodeError, OSError):
                    if found := document():
                        self.look(found)
                time.sleep(_ROUND)

        threading.Thread(target=rounds, daemon=True).start()
        return ended.set
