"""Before a rank starts, wait until the previous server's memory is free. Nothing is ever killed here.

On a Spark, vLLM compares MemAvailable with its fraction of all memory. Older releases refuse to start if too little is
available; newer ones start anyway, and may then exhaust the machine.
"""

import time

from ..base import memory_holders, models
from ..base.errors import NodeError
from ..base.memory_holders import Holder
from ..base.observe_host import meminfo
from ..base.store import human
from ..schema import paths
from ..schema.slots import Slot
from ..schema.unit_names import UNITS
from . import rank_processes

SECONDS = 120
_REPORT_SECONDS = 15


def _leftovers(slot: Slot, holders: list[Holder]) -> list[Holder]:
    """Return this model's leftover ranks. The probe and the rehearsal have the same user, but run in gb10-* units."""
    theirs = {process.pid for other in models.other_slots(slot) for process in rank_processes.processes(other, UNITS)}
    ours = (holder for holder in holders if holder.user == paths.USER and holder.uses_gpu)
    return [each for each in ours if not each.place.startswith("gb10-") and each.pid not in theirs]


def wait(slot: Slot, fraction: float, seconds: float = SECONDS) -> None:
    """Wait for leftover ranks to end and memory to be freed. Fail only if memory is still short after `seconds`."""
    deadline, report_at, pause = time.monotonic() + seconds, 0.0, 0.25
    before = meminfo()["MemAvailable"]
    while True:
        time.sleep(pause)
        holders, memory = memory_holders.find(memory_holders.compute_apps()), meminfo()
        total, available = memory["MemTotal"], memory["MemAvailable"]
        short, rising = available < fraction * total, available - before > total // 200
        leftovers = _leftovers(slot, holders)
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
