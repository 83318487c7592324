"""What the mirror's services hand to its HTTP server."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Reply:
    """An answer whose body is in memory or in a file."""

    body: bytes | Path = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    content_type: str = "application/octet-stream"


NOT_FOUND = Reply(b"Not found\n", 404, content_type="text/plain")


def as_json(data: object, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    return Reply(json.dumps(data).encode(), status, headers or {}, "application/json")


def byte_range(header: str, size: int) -> range | None:
    """Return the bytes that a Range header asks for: None means all of them, and an empty range is unsatisfiable."""
    match = re.fullmatch(r"bytes=([0-9]*)-([0-9]*)", header)
    if match is None or not (match[1] or match[2]):
        return None
    if not match[1]:
        return range(max(size - int(match[2]), 0), size)
    return range(int(match[1]), min(int(match[2]) + 1, size) if match[2] else size)
