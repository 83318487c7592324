"""Close the gateway before a power-off, so that it opens by itself at the next boot."""

from ..base import models
from ..base.process import run
from ..schema import slots
from . import draining, routing
from .haproxy_config import UNIT


def _open_replicas() -> dict[str, str]:
    return {name: replica["address"] for name, replica in routing.replicas().items() if not replica["held"]}


def _requests_in_flight() -> int:
    return sum(models.in_slots(lambda: routing.requests_in_flight(routing.addresses())).values())


def close(timeout: float) -> int:
    """Let the requests in flight finish and stop the gateway. Return how many outlasted the timeout."""
    if not routing.settings():
        return 0
    serving = models.in_slots(_open_replicas)
    try:
        models.in_slots(lambda: routing.hold(list(serving[slots.selected()])), serving)
        busy = draining.wait(_requests_in_flight, timeout)
        run(["systemctl", "stop", UNIT])
    finally:  # a hold would outlast the boot
        models.in_slots(lambda: routing.admit(serving[slots.selected()]), serving)
    return busy
