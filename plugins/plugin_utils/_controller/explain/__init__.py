"""Find the earliest real error in logs: `scan` reads one, and `conclude` judges them together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ....module_utils._node.store import Json
from .catalogue import advice, signs

__all__ = ["Scan", "advice", "conclude", "scan"]


@dataclass(frozen=True)
class Scan:
    name: str
    found: list[Json]


def scan(name: str, chunks: Iterable[bytes]) -> Scan:
    found: dict[str, Json] = {}
    for number, line in enumerate(b"".join(chunks).decode(errors="replace").splitlines(), 1):
        for sign in signs():
            if sign.text in line.lower() and sign.fits(line) and not sign.near:
                cause, fix = advice(sign.signature)
                where = {"source": name, "line": number, "time": None, "signature": sign.signature}
                found.setdefault(sign.signature, {"first_error": line, "cause": cause, "fix": fix, **where})
    return Scan(name, list(found.values()))


def conclude(scans: Sequence[Scan]) -> Json:
    """`time` is ISO 8601 text or None. Each of `others` has the same keys, from `first_error` to `signature`."""
    found = [fault for one in scans for fault in one.found]
    nothing = dict.fromkeys(("first_error", "cause", "fix", "source", "line", "time", "signature"))
    return {"known": bool(found), **(found[0] if found else nothing), "others": found[1:]}
