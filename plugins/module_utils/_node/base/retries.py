"""Decide whether a download tries again, and when.

We keep waiting for a host that has answered before. A host that never has is probably mistyped, so we stop in seconds.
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


class TransientFailure(NamedTuple):
    """A failure that may be temporary. `asked` is how many seconds the server tells us to wait."""

    kind: Kind
    reason: str
    asked: float | None = None


class RetriesExhausted(NodeError):
    """A temporary failure lasted longer than the time allowed for retries."""


def retry_after_seconds(headers: Message) -> float | None:
    """Return the longer of the waits in `RateLimit: "api";r=0;t=55` and `Retry-After` (seconds or a date)."""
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


def _format_duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 120 else f"{round(seconds / 60)} minutes"


def _sleep(seconds: float, why: str) -> None:
    time.sleep(seconds)


class RetryPolicy:
    """Time the retries of downloads, for each host.

    `pause(seconds, why)` does the waiting. `since` holds when each kind of failure began on each host.
    """

    def __init__(
        self,
        pause: Callable[[float, str], None] = _sleep,
        answered: Iterable[str] = (),
        since: Mapping[str, float] | None = None,
    ) -> None:
        self._pause, self.answered, self.since = pause, set(answered), dict(since or {})

    def progressed(self, host: str) -> None:
        """Record that data arrived from a host, which resets its time for retries."""
        for kind in _SECONDS:
            self.since.pop(f"{kind} {host}", None)

    def wait(self, host: str, setback: TransientFailure) -> None:
        """Pause before the next try, or raise RetriesExhausted."""
        if setback.kind != "outage":
            self.answered.add(host)
            self.since.pop(f"outage {host}", None)
        now = time.monotonic()
        lasted = now - self.since.setdefault(f"{setback.kind} {host}", now)
        allowed = _SECONDS[setback.kind] if host in self.answered else _BRIEFLY
        seconds = min(max(lasted, 1), _LONGEST_PAUSE) if setback.asked is None else setback.asked + 1
        if lasted + seconds > allowed:
            tried = f", for {_format_duration(lasted)}" if lasted > _LONGEST_PAUSE else ""
            asked = f", and it asks to come back in {_format_duration(setback.asked)}" if setback.asked else ""
            raise RetriesExhausted(f"{setback.reason}{tried}{asked}")
        until = (
            f"for up to {_format_duration(allowed - lasted)}"
            if setback.asked is None
            else f"{_format_duration(seconds)}, as it asks"
        )
        self._pause(seconds, f"waiting for {host} {until} ({setback.reason})")
