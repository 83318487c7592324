"""Stop this node's ranks of one model."""

import time
from collections.abc import Sequence

from ..base import systemd
from ..base.errors import NodeError
from ..base.process import attempt, run
from ..base.unit_files import ours
from ..schema.slots import Slot
from . import deployment, rank_processes

_TERM_SECONDS = 3
_EXIT_SECONDS = 120


def stop(slot: Slot, units: Sequence[str], for_recovery: bool = False) -> bool:
    """Stop those of the units that are ours, and tell whether any ran or was enabled.

    The units are disabled, so that a reboot cannot bring up half of a change, and their memory is free on return. For a
    recovery they stay enabled, and are killed after a short wait. SIGTERM first lets a rank free its shared memory.
    """
    found = slot.units(deployment.busy(slot, units))
    if not for_recovery:
        if found:
            run(systemd.command("disable", found, "--now"), timeout=None)
        _require_gone(slot, ours(slot, units))
    elif found and attempt(systemd.command("stop", found), timeout=_TERM_SECONDS).returncode:
        attempt(systemd.command("kill", found, "--signal=KILL"))
        attempt(systemd.command("stop", found), timeout=10)
    return bool(found)


def _require_gone(slot: Slot, units: Sequence[str]) -> None:
    """Wait for the ranks' processes to end. One that hangs in the driver outlasts systemd's stop and keeps memory."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while left := [str(found.pid) for found in rank_processes.processes(slot, units)]:
        if time.monotonic() > deadline:
            raise NodeError(
                f"The units are disabled, but the processes {', '.join(left)} have not ended and still hold their "
                "memory. Reboot this node; the model stays stopped."
            )
        time.sleep(0.2)
