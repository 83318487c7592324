"""Give requests again to a replica that a run had drained when it was killed."""

import contextlib
import time

from ..base import run_lock
from ..base.errors import NodeError
from ..base.run_lock import SILENCE
from ..gateway import routing
from ..schema.slots import Slot
from . import channel, member


def _no_run() -> bool:
    holder = run_lock.holder()
    return not holder or holder["idle"] > SILENCE


def lift(slot: Slot, port: int) -> None:
    """Give requests again to a replica that a lost run left drained, if its lead says that it is unchanged."""
    held = routing.held_since(slot)
    for name, address in routing.addresses(slot).items() if held else ():
        if name in held and time.time() - held[name] > SILENCE and _no_run():
            with contextlib.suppress(OSError, NodeError):
                vouched = channel.ask((address.rpartition(":")[0], port), member.key(), {"do": "vouch"}, 2)
                if vouched["settled"] and _no_run():
                    routing.admit(slot, {name: address})
                    print(f"A run left the replica of {name} drained. It gets requests again.", flush=True)
