"""Limit the memory that staging may use beside a serving model.

No control group accounts for a Spark's GPU memory, so the limit is computed from the available memory.
Where the kernel has no memory controller, systemd keeps the limit without enforcing it.
"""

import re
from pathlib import Path

from .errors import NodeError
from .observe_host import meminfo
from .process import run
from .store import human, read_text

SLICE = "gb10-staging.slice"
REMEDY = "Free some memory, or stop the model with stop.yml, and run again; finished work is kept."
_VMSTAT = Path("/proc/vmstat")
_MIN_BYTES = 2**30
# Reclaim starts this far below the limit. With a wider gap, a job that cannot fit crawls for long before it ends.
_GAP = 256 * 2**20


def spare() -> int:
    """Return the available memory, minus a reserve for the model and the system (3.8 GiB on a Spark)."""
    memory = meminfo()
    return max(0, memory["MemAvailable"] - memory["MemTotal"] // 32)


def limits(size: int) -> list[str]:
    return [f"MemoryHigh={size - _GAP}", f"MemoryMax={size}", "MemorySwapMax=0"]


def limit_staging() -> None:
    """Limit all staging jobs together, including the page cache that they fill, to the spare memory."""
    size = spare()
    if size < _MIN_BYTES:
        raise NodeError(
            f"There is too little memory to begin staging: {human(size)} can be spared, and {human(_MIN_BYTES)} is "
            f"needed. {REMEDY}"
        )
    run(["systemctl", "set-property", "--runtime", SLICE, *limits(size)])


def staging_limit() -> int:
    found = run(["systemctl", "show", "--value", "--property=MemoryMax", SLICE]).strip()
    return int(found) if found.isdigit() else spare()


def compilers(wanted: int, memory: int, each: int) -> int:
    """Return how many compilers may run at once. The memory of one is kept for the downloads and the install."""
    return max(1, min(wanted, memory // each - 1))


def kills() -> int:
    """Return the number of out-of-memory kills since the boot, whether or not a memory limit caused them."""
    found = re.search(r"^oom_kill (\d+)$", read_text(_VMSTAT) or "", re.MULTILINE)
    return int(found[1]) if found else 0
