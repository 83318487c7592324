"""Bounded reads from a file that may be damaged."""

import os
from typing import IO, NamedTuple


class Unreadable(Exception):
    """The file is not what its own headers say."""


class Span(NamedTuple):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


class Binary:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def require(self, start: int, size: int, what: str) -> None:
        if start + size > self.size:
            raise Unreadable(f"the file ends before its {what} does")

    def read(self, start: int, size: int, what: str) -> bytes:
        self.require(start, size, what)
        self._file.seek(start)
        data = self._file.read(size)
        if len(data) != size:
            raise Unreadable("the file shrank while it was read")
        return data
