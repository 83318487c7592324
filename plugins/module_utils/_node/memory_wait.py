"""Before a rank starts, wait until the last server's memory is back. Nothing is ever killed here.

On a Spark vLLM compares MemAvailable with its fraction of the whole. Older releases refuse to start if that is short;
newer ones start all the same, and may then exhaust the machine.
"""

from __future__ import annotations

import time

from . import memory_holders, paths
from .errors import NodeError
from .memory_holders import Holder
from .observe_host import meminfo
from .store import human

SECONDS = 120
_REPORT_SECONDS = 15


def _is_leftover(holder: Holder) -> bool:
    """A rank of ours from before. The probe and the rehearsal run as the same user, in units named gb10-*."""
    return holder.user == paths.USER and holder.uses_gpu and not holder.place.startswith("gb10-")


def wait(fraction: float, seconds: float = SECONDS) -> None:
    """Leftovers, and memory that is still coming back, only delay a start; a lasting shortage refuses it."""
    deadline, report_at, pause = time.monotonic() + seconds, 0.0, 0.25
    before = meminfo()["MemAvailable"]
    while True:
        time.sleep(pause)
        holders, memory = memory_holders.find(memory_holders.compute_apps()), meminfo()
        total, available = memory["MemTotal"], memory["MemAvailable"]
        short, rising = available < fraction * total, available - before > total // 200
        leftovers = [holder for holder in holders if _is_leftover(holder)]
        if not (short or rising or leftovers):
            return
        if time.monotonic() >= deadline:
            break
        if time.monotonic() >= report_at:
            what = f"memory: {human(available)} is free, {human(fraction * total)} is needed"
            if leftovers:
                what = f"the last server to end: {memory_holders.named(leftovers)}"
            elif short and holders:
                what += f"; held by {memory_holders.named(holders)}"
            print(f"Waiting for {what if short or leftovers else 'the memory that is still coming back'}", flush=True)
            report_at = time.monotonic() + _REPORT_SECONDS
        before, pause = available, 1
    if short:
        message, remedy = memory_holders.shortage(fraction, total, available, memory_holders.named(holders))
        raise NodeError(f"MemoryError: The memory did not come back within {seconds:.0f} s. {message} {remedy}")
    print(f"Starting all the same after {seconds:.0f} s, since {human(available)} is free", flush=True)
