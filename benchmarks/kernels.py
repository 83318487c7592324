"""The kernel check against cuobjdump on a release's largest torch and vLLM libraries, and on the whole release."""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels import inspect

from .harness import show, verdict

RATIO, SECONDS = 50, 2


def best(runs: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_kib(path: Path) -> int:
    tracemalloc.start()
    inspect([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak >> 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="an aarch64 release, such as `make verify-default` installs")
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    found = [
        Path(lib["path"]) for lib in inspect([given.venv])["libraries"] if lib["name"].startswith(("torch/", "vllm/"))
    ]
    ratios = []
    for path in sorted(found, key=lambda path: -path.stat().st_size)[:3]:
        command = [given.cuobjdump, "-lelf", "-lptx", str(path)]
        theirs = best(given.runs, partial(subprocess.run, command, capture_output=True, check=True))
        ours = best(given.runs, partial(inspect, [path]))
        ratios.append(theirs / ours)
        figures = f"{ours * 1000:.1f} ms against {theirs:.2f} s, {ratios[-1]:.0f} times; peak {peak_kib(path)} KiB"
        show(f"{path.name} ({path.stat().st_size >> 20} MiB)", figures)
    whole = best(given.runs, partial(inspect, [given.venv]))
    show("whole release", f"{whole:.2f} s")
    return verdict(f">= {RATIO} times, release < {SECONDS} s", min(ratios) >= RATIO and whole < SECONDS)


if __name__ == "__main__":
    sys.exit(main())
