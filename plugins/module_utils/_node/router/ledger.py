"""Log and count each request, and know how many tokens each key has used today. A request never waits for the disk."""

import asyncio
import contextlib
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote

from ..base.errors import NodeError
from ..gateway import usage
from ..gateway.usage import Group
from ..schema import paths
from .meter import Meter
from .refusals import Refused

CLIENT_LEFT = 499  # the status that nginx has made usual
_DAY = 86400


@dataclass
class Record:
    """What is known about one request. Times are those of `time.monotonic`."""

    id: str
    client: str
    key: str
    method: str
    path: str
    is_last: bool = False  # on its connection, since this worker is ending
    began: float = field(default_factory=time.monotonic)
    model: str = ""
    replica: str = ""
    status: int = CLIENT_LEFT
    end: str = "client_left"
    queued: float = 0  # seconds
    is_use: bool = False  # a model has worked on it
    meter: Meter = field(default_factory=Meter)

    def line(self) -> str:
        first, tokens = self.meter.first_token_at, self.meter.tokens
        texts = {"client": self.client, "key": self.key, "model": self.model, "method": self.method, "path": self.path}
        named = {name: quote(text, safe="/:@%", errors="replace") or "-" for name, text in texts.items()} | {
            "status": self.status,
            "id": self.id,
            "replica": quote(self.replica) or "-",
            "prompt_tokens": tokens.prompt,
            "cached_tokens": tokens.cached,
            "completion_tokens": tokens.completion,
            "queue_ms": round(self.queued * 1000),
            "first_token_ms": round((first - self.began) * 1000) if first else "-",
            "total_ms": round((time.monotonic() - self.began) * 1000),
            "end": self.end,
        }
        return " ".join(f"{name}={value}" for name, value in named.items())


def _stored_today() -> Counter[tuple[str, str]]:
    """Return today's tokens of all gateways, by day and key, from the files that can be read."""
    found, spent = [], Counter[tuple[str, str]]()
    for path in (paths.OWN_USAGE, paths.USAGE):
        with contextlib.suppress(NodeError, OSError):
            found += usage.rows(path, usage.day_of(time.time()))
    for row in usage.latest(found):
        spent[row.day, row.key] += row.prompt_tokens + row.completion_tokens
    return spent


class Ledger:
    def __init__(self) -> None:
        self._unsaved: dict[Group, list[int]] = {}
        self._spent = _stored_today()
        self._fault = ""

    def _keep(self, group: Group, counts: list[int]) -> None:
        self._unsaved[group] = [a + b for a, b in zip(self._unsaved.get(group, [0] * 4), counts, strict=True)]

    def close(self, record: Record) -> None:
        day, tokens = usage.day_of(time.time()), record.meter.tokens
        self._keep(Group(day, record.key, record.model, record.status, record.is_use), [1, *tokens])
        self._spent[day, record.key] += tokens.prompt + tokens.completion
        with contextlib.suppress(OSError):
            print(record.line(), flush=True)

    def require_tokens_left(self, key: str, allowed: int | None) -> None:
        now = time.time()
        if allowed and (spent := self._spent[usage.day_of(now), key]) >= allowed:
            message = f"This key has used {spent} of its {allowed} tokens for today. A new day begins at 00:00 UTC."
            refusal = Refused(429, "insufficient_quota", message, retry_after=int(_DAY - now % _DAY) + 1)
            refusal.headers["X-Should-Retry"] = "false"  # the official clients obey this
            raise refusal

    async def save(self, has_quotas: bool) -> None:
        """Store the new counts, or keep them for the next call. With quotas, also learn what others have counted."""
        saving, self._unsaved = self._unsaved, {}
        try:
            if saving:
                await asyncio.to_thread(usage.add, paths.OWN_USAGE, saving)
                self._fault = ""
        except (NodeError, OSError) as error:
            for group, counts in saving.items():
                self._keep(group, counts)
            if self._fault != (fault := str(error)):
                self._fault = fault
                print(f"<3>The counts stay in memory for now. {fault}", flush=True)
        if has_quotas:
            stored = await asyncio.to_thread(_stored_today)
            for group, (_, prompt, _, completion) in self._unsaved.items():
                stored[group.day, group.key] += prompt + completion
            self._spent |= stored
