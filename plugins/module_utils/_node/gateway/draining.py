"""Wait for a gateway's requests or connections to end."""

import time
from collections.abc import Callable


def wait(in_flight: Callable[[], int], seconds: float) -> int:
    """Wait until `in_flight` counts none, or for `seconds`. Return its last count."""
    deadline = time.monotonic() + seconds
    while (count := in_flight()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return count
