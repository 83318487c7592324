"""Put a replica back into service if a run drained it and was then killed."""

import contextlib
import time

from ..base import run_lock
from ..base.errors import NodeError
from ..base.run_lock import SILENCE
from ..gateway import routing
from ..schema.slots import Slot
from . import channel, member


def _no_run_is_active() -> bool:
    holder = run_lock.holder()
    return not holder or holder["idle"] > SILENCE


def lift(slot: Slot, port: int) -> None:
    """Lift the holds that a lost run left, on each replica whose lead says that it serves the accepted deployment."""
    held = routing.held_since(slot)
    for name, address in routing.addresses(slot).items() if held else ():
        if name in held and time.time() - held[name] > SILENCE and _no_run_is_active():
            with contextlib.suppress(OSError, NodeError):
                vouched = channel.ask((address.rpartition(":")[0], port), member.key(), {"do": "vouch"}, 2)
                if vouched["settled"] and _no_run_is_active():
                    routing.admit(slot, {name: address})
                    print(f"A run left the replica of {name} drained. It gets requests again.", flush=True)
