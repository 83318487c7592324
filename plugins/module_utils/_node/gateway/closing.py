"""Close the gateway before a power-off, so that it opens by itself at the next boot."""

import time

from ..base import models
from ..base.process import run
from ..schema import slots
from . import routing
from .haproxy_config import UNIT


def _open_replicas() -> dict[str, str]:
    return {name: replica["address"] for name, replica in routing.replicas().items() if not replica["held"]}


def close(timeout: float) -> int:
    """Let the requests in flight finish and stop the gateway. Return how many outlasted the timeout."""
    if not routing.settings():
        return 0
    serving, deadline = models.in_slots(_open_replicas), time.monotonic() + timeout
    try:
        models.in_slots(lambda: routing.hold(list(serving[slots.selected()])), serving)
        while busy := sum(replica["requests"] for replica in models.from_all(lambda: routing.replicas().values())):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        run(["systemctl", "stop", UNIT])
    finally:  # a hold would outlast the boot
        models.in_slots(lambda: routing.admit(serving[slots.selected()]), serving)
    return busy
