"""What the benchmarks share: a lab of their own, and the form of their results."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lab import Lab, shortcuts
from lab.owner import ROOT, Owner
from lab.situations import released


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


class Version(NamedTuple):
    """A version of the collection, with a lab of its own."""

    name: str
    owner: Owner
    folder: str
    env: dict[str, str]

    def play(self, playbook: str = "site.yml", *options: str) -> None:
        self.owner.play(f"{self.folder}/{playbook}", *options, fails=False, **self.env)


def versions(name: str, nodes: int = 2, engine: str = "fake") -> Iterator[Version]:
    """Yield the last release and then this checkout, each with bare nodes. Only one lab is up at a time."""
    with tempfile.TemporaryDirectory() as tree:
        old = released.unpack(Path(tree), released.LAST_OF_0_1_0)
        for title, folder, env in ((released.LAST_OF_0_1_0, tree, old), ("now", str(ROOT), {})):
            with own_lab(name, nodes, engine=engine) as owner:
                yield Version(title, owner, folder, env)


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
