"""Decide whether a download tries again, and when.

A host that has answered is waited for. One that never has is probably mistyped, and is given up within seconds.
"""

import email.utils
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from email.message import Message
from typing import Literal, NamedTuple

from .errors import NodeError

Kind = Literal["outage", "rate limit", "denial"]
_BRIEFLY = 7
_SECONDS: dict[Kind, int] = {"outage": 15 * 60, "rate limit": 60 * 60, "denial": _BRIEFLY}
_LONGEST_PAUSE = 30


class Setback(NamedTuple):
    """A failure that may pass. `asked` is how many seconds the server wants us to stay away."""

    kind: Kind
    reason: str
    asked: float | None = None


class GaveUp(NodeError):
    """A setback did not pass in time."""


def asked_seconds(headers: Message) -> float | None:
    """Read `RateLimit: "api";r=0;t=55` and `Retry-After`, which holds seconds or a date. The longer wait counts."""
    waits = []
    for quota in ",".join(headers.get_all("RateLimit", [])).split(","):
        fields = dict(re.findall(r";\s*([rt])\s*=\s*([0-9]{1,9})", quota))
        if fields.get("r") == "0" and "t" in fields:
            waits.append(float(fields["t"]))
    after = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", after):
        waits.append(float(after))
    elif date := email.utils.parsedate_tz(after):
        sent = email.utils.parsedate_tz(headers.get("Date", ""))  # the node's clock may differ from the server's
        waits.append(max(0, email.utils.mktime_tz(date) - (email.utils.mktime_tz(sent) if sent else time.time())))
    return max(waits, default=None)


def _span(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 120 else f"{round(seconds / 60)} minutes"


def _sleep(seconds: float, why: str) -> None:
    time.sleep(seconds)


class RetryPolicy:
    """`pause(seconds, why)` does the waiting. `since` holds when each host's setbacks of a kind began."""

    def __init__(
        self,
        pause: Callable[[float, str], None] = _sleep,
        answered: Iterable[str] = (),
        since: Mapping[str, float] | None = None,
    ) -> None:
        self._pause, self.answered, self.since = pause, set(answered), dict(since or {})

    def progressed(self, host: str) -> None:
        """Note that data arrived, after which a setback gets the whole time again."""
        for kind in _SECONDS:
            self.since.pop(f"{kind} {host}", None)

    def wait(self, host: str, setback: Setback) -> None:
        """Pause before the next try, or raise GaveUp."""
        if setback.kind != "outage":
            self.answered.add(host)
            self.since.pop(f"outage {host}", None)
        now = time.monotonic()
        lasted = now - self.since.setdefault(f"{setback.kind} {host}", now)
        allowed = _SECONDS[setback.kind] if host in self.answered else _BRIEFLY
        seconds = min(max(lasted, 1), _LONGEST_PAUSE) if setback.asked is None else setback.asked + 1
        if lasted + seconds > allowed:
            tried = f", for {_span(lasted)}" if lasted > _LONGEST_PAUSE else ""
            asked = f", and it asks to come back in {_span(setback.asked)}" if setback.asked else ""
            raise GaveUp(f"{setback.reason}{tried}{asked}")
        until = f"for up to {_span(allowed - lasted)}" if setback.asked is None else f"{_span(seconds)}, as it asks"
        self._pause(seconds, f"waiting for {host} {until} ({setback.reason})")
