"""How long `gb10 --help` and `gb10 plan` take. Needs no lab."""

from __future__ import annotations

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab.owner import ROOT

from .harness import show, verdict

_RUNS = 5
_GB10 = str(Path(sys.executable).with_name("gb10"))
_COMMANDS = {
    "Python alone": [sys.executable, "-c", "pass"],
    "gb10 --help": [_GB10, "--help"],
    "gb10 plan": [_GB10, "plan", "-i", "inventories/spark-pair"],
}


def _once(command: list[str], env: dict[str, str]) -> tuple[float, float]:
    """Seconds by the clock, and of the processor."""
    used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    subprocess.run(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> int:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as bytecode:  # an installed package has its bytecode; a checkout may not
        env = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        for label, command in _COMMANDS.items():
            _once(command, env)  # writes the bytecode
            wall, processor = map(statistics.median, zip(*(_once(command, env) for _ in range(_RUNS)), strict=True))
            show(f"{label} (median of {_RUNS})", f"{wall:.2f} s, with {processor:.2f} s of the processor")
            slowest = max(slowest, wall)
    return verdict("each under 1 s", slowest < 1)


if __name__ == "__main__":
    sys.exit(main())
