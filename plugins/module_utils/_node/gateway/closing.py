"""Drain and stop the gateway before a power-off, in such a way that it serves again at the next boot."""

from ..base import models
from ..base.process import run
from ..schema.slots import Slot
from . import draining, routing
from .haproxy_config import UNIT


def _unheld_replicas(slot: Slot) -> dict[str, str]:
    return {name: replica["address"] for name, replica in routing.replicas(slot).items() if not replica["held"]}


def _requests_in_flight() -> int:
    return sum(routing.requests_in_flight(slot, routing.addresses(slot)) for slot in models.slots_in_use())


def close(timeout: float) -> int:
    """Let the requests in flight finish and stop the gateway. Return how many outlasted the timeout."""
    if not routing.settings():
        return 0
    serving = {slot: _unheld_replicas(slot) for slot in models.slots_in_use()}
    try:
        for slot, replicas in serving.items():
            routing.hold(slot, list(replicas))
        busy = draining.wait(_requests_in_flight, timeout)
        run(["systemctl", "stop", UNIT])
    finally:  # a hold would outlast the boot
        for slot, replicas in serving.items():
            routing.admit(slot, replicas)
    return busy
