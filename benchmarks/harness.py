"""What the benchmarks share: a lab of their own, and the form of their results."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab import Lab, shortcuts
from lab.owner import Owner


@contextmanager
def own_lab(name: str, nodes: int = 2, topology: str | None = None, engine: str = "fake") -> Iterator[Owner]:
    """Bare nodes in the lab `bench-<name>`, which goes down however the block ends."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    os.environ[shortcuts.OFF] = "1"
    lab = Lab(f"bench-{name}")
    try:
        lab.up(nodes, topology, engine)
        yield Owner(lab)
    finally:
        lab.down()


def timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def show(label: str, figure: object) -> None:
    print(f"{label + ':':<48}{figure}", flush=True)


def verdict(target: str, met: bool) -> int:
    """Print the load and whether the target was met, and return the exit status."""
    show("load average (1 and 5 min)", "{:.1f}, {:.1f}".format(*os.getloadavg()) + f" on {os.cpu_count()} cores")
    show(f"target ({target})", "met" if met else "MISSED")
    return 0 if met else 1
