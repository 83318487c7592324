"""Keep the bodies of requests: in memory while there is room, and otherwise in unnamed files."""

import asyncio
import contextlib
import inspect
import json
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import IO

from . import fields
from .fields import Fields
from .refusals import Refused, too_many, unavailable

LIMIT = 64 * 2**20
_ALL_BODIES, _ONE_KEYS_BODIES = 4 * 2**30, 3 * 2**30
_ALL_IN_MEMORY, _ALWAYS_IN_MEMORY = 96 * 2**20, 16 * 2**10
_SMALL = 2**20  # such a body is parsed in the router's own process
_PIECE = 128 * 2**10
_PARSERS = 2
_PARSER_SCRIPT = inspect.getsource(fields)


def require_within_limit(size: int) -> None:
    if size > LIMIT:
        raise Refused(413, "request_too_large", f"The request's body is larger than {LIMIT >> 20} MiB.")


class Spool:
    """The room that all bodies share."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.parsers = folder, asyncio.Semaphore(_PARSERS)
        self.readers = asyncio.Semaphore(_PARSERS)  # of small bodies that are in a file
        self.by_key, self.in_memory = Counter[str](), 0

    def take(self, key: str, size: int) -> None:
        if self.by_key.total() + size > _ALL_BODIES or self.by_key[key] + size > _ONE_KEYS_BODIES:
            raise too_many("The gateway has no room for further bodies.")
        self.by_key[key] += size


class Body:
    """A body whose beginning is in memory, and whose rest may be in a file. Threads do the file's work."""

    def __init__(self, spool: Spool, key: str) -> None:
        self._spool, self._key, self._head, self._size = spool, key, bytearray(), 0
        self._file: IO[bytes] | None = None
        self._edits: list[tuple[int, int, bytes]] = []

    def close(self) -> None:
        self._spool.by_key[self._key] -= self._size
        self._spool.in_memory -= len(self._head)
        self._head, self._size = bytearray(), 0
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()

    def __len__(self) -> int:
        return self._size + sum(len(new) - (end - start) for start, end, new in self._edits)

    async def add(self, data: bytes) -> None:
        require_within_limit(self._size + len(data))
        self._spool.take(self._key, len(data))
        self._size += len(data)
        if not self._file and (self._size <= _ALWAYS_IN_MEMORY or self._spool.in_memory < _ALL_IN_MEMORY):
            self._head += data
            self._spool.in_memory += len(data)
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._spool.folder)  # noqa: SIM115
            await asyncio.to_thread(_append, self._file, data)
        except OSError as error:
            raise unavailable(f"The gateway cannot keep the body: {error.strerror}.") from None

    async def _range(self, start: int, end: int) -> AsyncIterator[bytes]:
        head = len(self._head)
        for position in range(start, min(end, head), _PIECE):
            yield bytes(self._head[position : min(position + _PIECE, end)])
        for position in range(max(start, head), end, _PIECE):
            assert self._file
            yield await asyncio.to_thread(_read, self._file, position - head, min(_PIECE, end - position))

    async def pieces(self) -> AsyncIterator[bytes]:
        """Yield the body with its edits."""
        position = 0
        for start, end, new in [*self._edits, (self._size, self._size, b"")]:
            async for piece in self._range(position, start):
                yield piece
            if new:
                yield new
            position = end

    def content(self) -> bytes | AsyncIterator[bytes]:
        """Return the body with its edits: whole if that is quick, and otherwise in pieces."""
        if self._file or self._size > _PIECE:
            return self.pieces()
        whole = self._head.copy()
        for start, end, new in reversed(self._edits):
            whole[start:end] = new
        return bytes(whole)

    async def _parse_in_subprocess(self, content_type: str) -> Fields:
        """Parse in a process with a limit on its memory, so that no stream has to wait for the parser."""
        command = (sys.executable, "-I", "-S", "-c", _PARSER_SCRIPT, json.dumps(content_type))
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        async with self._spool.parsers:
            child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=nowhere)
            assert child.stdin
            try:
                with contextlib.closing(child.stdin), contextlib.suppress(ConnectionError):
                    async for piece in self.pieces():
                        child.stdin.write(piece)
                        await child.stdin.drain()
                output, _ = await child.communicate()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    child.kill()  # if the client has left
        if child.returncode:
            raise Refused(413, "request_too_large", "The request's body takes too much memory to read.")
        if "fault" in (found := json.loads(output)):
            raise ValueError(found["fault"])
        return Fields(*found["fields"])

    async def parse(self, content_type: str) -> Fields:
        try:
            if self._size > _SMALL:
                return await self._parse_in_subprocess(content_type)
            if not self._file:
                return fields.read(bytes(self._head), content_type) if self._size else Fields({})
            async with self._spool.readers:
                return fields.read(b"".join([piece async for piece in self.pieces()]), content_type)
        except ValueError as error:
            kind = "a multipart form" if fields.is_form(content_type) else "a JSON object"
            raise Refused(400, "bad_request", f"The request's body cannot be read as {kind}: {error}.") from None

    def edit(self, found: Fields, values: Mapping[str, object]) -> None:
        """Give fields these values, in place of any earlier edits. One that is missing is added after the others."""

        def encoded(name: str) -> bytes:
            return (str(values[name]) if found.end is None else json.dumps(values[name])).encode()

        self._edits = sorted((*found.spans[name], encoded(name)) for name in values.keys() & found.spans.keys())
        for name in values.keys() - found.spans.keys():
            assert found.end is not None
            self._edits.append((found.end, found.end, b',"%s":%s' % (name.encode(), encoded(name))))


def _append(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()


def _read(file: IO[bytes], position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)
