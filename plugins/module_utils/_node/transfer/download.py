"""Download a file in parallel ranges, resuming an earlier attempt.

A file that arrives in several ranges has holes, so a note beside it lists what is missing. A short file without such a
note is the beginning of the whole.
"""

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import BinaryIO

from ..base.errors import NodeError
from ..base.store import flush, read_json, write_json
from .web import Client, host_of

CONNECTIONS = 16
# Each range is one request against the Hub's rate limit.
_LEAST_RANGE, _MOST_RANGE = 8 * 2**20, 256 * 2**20
_NOTE_SECONDS = 2
_BLOCK = 2**20


class _NoRanges(Exception):
    """The server sends the whole file, whatever it is asked for."""


def note_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.gb10-ranges")


def discard(target: Path) -> None:
    target.unlink(missing_ok=True)
    note_of(target).unlink(missing_ok=True)


def _missing(target: Path, size: int) -> list[list[int]]:
    """Return the first byte and the end of each range that has not arrived."""
    noted = read_json(note_of(target))
    if noted and noted.get("size") == size:
        return list(noted["missing"])
    step = min(max(-(-size // CONNECTIONS), _LEAST_RANGE), _MOST_RANGE)
    return [[first, min(first + step, size)] for first in range(target.stat().st_size, size, step)]


class _Ranges:
    """The download of one file of known size."""

    def __init__(self, client: Client, url: str, target: Path, size: int) -> None:
        self._client, self._url, self._target, self._size = client, url, target, size
        self._missing = _missing(target, size)
        self._has_holes = len(self._missing) > 1 or note_of(target).exists()
        self._noted_at, self._noting = time.monotonic(), threading.Lock()
        self._is_cancelled = False

    def _note(self) -> None:
        """Flush what has arrived to disk, and then record the missing ranges."""
        missing = [[first, end] for first, end in self._missing if first < end]
        flush(self._target)
        write_json(note_of(self._target), {"size": self._size, "missing": missing})
        self._noted_at = time.monotonic()

    def _write(self, answer: BinaryIO, span: list[int]) -> None:
        with self._target.open("r+b", buffering=0) as stream:
            while span[0] < span[1] and not self._is_cancelled:
                if not (block := memoryview(answer.read(min(_BLOCK, span[1] - span[0])))):
                    raise ConnectionError("the connection ended early")
                while block:
                    written = os.pwrite(stream.fileno(), block, span[0])
                    span[0], block = span[0] + written, block[written:]
                if self._has_holes and time.monotonic() - self._noted_at > _NOTE_SECONDS and not self._noting.locked():
                    with self._noting:
                        self._note()

    @contextlib.contextmanager
    def _answer(self, first: int, end: int) -> Iterator[BinaryIO]:
        whole = (first, end) == (0, self._size)
        span = "" if whole else f"{first}-{'' if end == self._size else end - 1}"
        with self._client.request(self._url, span=span) as answer:
            sent = answer.headers.get("Content-Range", f"bytes {first}-")
            if not whole and (answer.status != 206 or not sent.startswith(f"bytes {first}-")):
                raise _NoRanges
            total = sent.partition("/")[2] if answer.status == 206 else answer.headers.get("Content-Length", "")
            if total.isdigit() and int(total) > self._size:
                raise NodeError(
                    f"{host_of(self._url)} sends {total} bytes for {self._target.name}, which has {self._size}. "
                    "Check any proxy or mirror in spark_download_env."
                )
            yield answer

    def _fetch(self, span: list[int], resumes: bool = True) -> None:
        """Fetch one range. It gives up only when nothing more arrives."""
        furthest = span[0]

        def attempt() -> None:
            nonlocal furthest
            span[0] = span[0] if resumes else 0
            try:
                if span[0] < span[1] and not self._is_cancelled:
                    with self._answer(*span) as answer:
                        self._write(answer, span)
            finally:
                if span[0] > furthest:
                    furthest = span[0]
                    self._client.retry_policy.progressed(host_of(self._url))

        try:
            self._client.retry(self._url, attempt)
        except BaseException:
            self._is_cancelled = True
            raise

    def run(self, connections: Executor) -> None:
        if self._has_holes:
            self._note()
        try:
            try:
                tries = [connections.submit(self._fetch, span) for span in self._missing]
                wait(tries)
                for each in tries:
                    each.result()
            except _NoRanges:
                self._missing, self._is_cancelled = [[0, self._size]], False
                connections.submit(self._fetch, self._missing[0], resumes=False).result()
        except BaseException:
            with contextlib.suppress(OSError):  # on a full disk the older note stays, and is still valid
                if self._has_holes:
                    self._note()
            raise
        if self._has_holes:  # without a checksum, only the note would reveal holes after a power cut
            flush(self._target)
        note_of(self._target).unlink(missing_ok=True)


def _whole(client: Client, url: str, target: Path) -> None:
    def attempt() -> None:
        with client.request(url) as answer, target.open("wb") as stream:
            shutil.copyfileobj(answer, stream, _BLOCK)
            if answer.length:
                raise ConnectionError("the connection ended early")

    client.retry(url, attempt)


def download(client: Client, url: str, target: Path, size: int | None = None, pool: Executor | None = None) -> None:
    """Download a file, in one piece if its size is unknown. Files with the same `pool` share its connections."""
    try:
        if size is None:
            return _whole(client, url, target)
        target.open("ab").close()  # not touch(): it may be linked to a sealed file, whose mtime must stay
        with ThreadPoolExecutor(CONNECTIONS) as own:
            _Ranges(client, url, target, size).run(pool or own)
    except OSError as error:
        error.filename = error.filename or str(target)
        raise
