"""A cold run in which the NCCL build, the package download and the model download each take a known time."""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

from lab import engines
from lab.host import CACHE
from lab.mirror import Mirror

from .harness import own_lab, show, verdict

LIMIT = 1.1


def _stretch(mirror: Mirror, file: Path, seconds: int) -> str:
    """Make the download of a file last `seconds`, and return the pattern of its path."""
    pattern = f"/{re.escape(file.name)}$"
    mirror.throttle(pattern, rate=file.stat().st_size / seconds)
    return pattern


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=int, default=240, help="seconds for each of the three steps")
    parser.add_argument("--start", type=int, default=30, help="seconds for the engine's start")
    given = parser.parse_args()
    with own_lab("overlap") as owner:
        mirror, engine = owner.lab.mirror, engines.prepare("fake", CACHE)
        name = f"vllm-{owner.get('spark_vllm_version')}-*.whl"
        (wheel,) = (path for folder in engine.wheel_dirs for path in folder.glob(name))
        shard = min(engine.models[owner.get("spark_model")].glob("*.safetensors"))
        slowed = {"package": _stretch(mirror, wheel, given.step), "model": _stretch(mirror, shard, given.step)}
        owner.set(
            spark_nccl_make_args={"BUILD_SECONDS": given.step},
            spark_env={"FAKE_VLLM_START_SECONDS": str(given.start)},
        )
        started = time.time()
        owner.play()
        total = time.time() - started
        show("NCCL build", f"sleeps {given.step} s")
        for label, pattern in slowed.items():
            request = max(mirror.requests(pattern), key=lambda request: request.seconds)
            show(f"{label} download", f"{request.seconds:.0f} s, from second {request.time - started:.0f}")
    ratio = (total - given.start) / given.step
    show("engine's start", f"sleeps {given.start} s")
    show("cold run", f"{total:.0f} s (the steps in a row: {3 * given.step + given.start} s)")
    show("(cold run - engine's start) / step", f"{ratio:.2f}")
    return verdict(f"<= {LIMIT}", ratio <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
