"""Give requests again to a replica that a run had drained when it was killed."""

from __future__ import annotations

import contextlib
import time

from .. import gateway, run_lock
from ..errors import NodeError
from . import channel, member

SILENCE = 180


def _no_run() -> bool:
    holder = run_lock.holder()
    return not holder or holder["idle"] > SILENCE


def lift(port: int) -> None:
    """Only the replica's lead knows whether all its ranks still run what was accepted."""
    held = gateway.held_since()
    for name, address in gateway.addresses().items() if held else ():
        if name in held and time.time() - held[name] > SILENCE and _no_run():
            with contextlib.suppress(OSError, NodeError):
                vouched = channel.ask((address.rpartition(":")[0], port), member.key(), {"do": "vouch"}, 2)
                if vouched["settled"] and _no_run():
                    gateway.admit({name: address})
                    print(f"A run left the replica of {name} drained. It gets requests again.", flush=True)
