"""Store a request's body: in memory while it is small, and otherwise in an unnamed temporary file."""

import asyncio
import inspect
import json
import sys
import tempfile
from collections.abc import Iterator

from . import model_field
from .catalogue import Refused
from .model_field import Field

LIMIT = 64 * 2**20
_IN_MEMORY = 256 * 2**10
_CHUNK_BYTES = 64 * 2**10
_SEARCH_SCRIPT = inspect.getsource(model_field)


def require_within_limit(size: int) -> None:
    if size > LIMIT:
        raise Refused(413, "request_too_large", f"The request's body is larger than {LIMIT >> 20} MiB.")


class Body:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir="/var/tmp")  # noqa: SIM115 (/tmp may be in memory)
        self._edit: tuple[bytes, int, int] = (b"", 0, 0)
        self._stored = 0

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        new, start, end = self._edit
        return self._stored + len(new) - (end - start)

    def add(self, data: bytes | bytearray) -> None:
        self._stored += len(data)
        require_within_limit(self._stored)
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Refused(503, "service_unavailable", f"The gateway cannot keep the body: {error.strerror}.") from None

    async def _search_in_subprocess(self, boundary: str | None, turns: asyncio.Semaphore) -> Field | None:
        """Search in a process with a limit on its memory, so that no stream has to wait for the parser."""
        async with turns:
            command = (sys.executable, "-I", "-S", "-c", _SEARCH_SCRIPT, json.dumps(boundary))
            pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
            child = await asyncio.create_subprocess_exec(*command, stdin=self._file, stdout=pipe, stderr=nowhere)
            output, _ = await child.communicate()
        if child.returncode:
            raise Refused(413, "request_too_large", "The request's body takes too much memory to read.")
        found = json.loads(output)
        if "fault" in found:
            raise ValueError(found["fault"])
        return tuple(found["field"]) if found["field"] else None

    async def model(self, boundary: str | None, turns: asyncio.Semaphore) -> Field | None:
        """Return the body's field `model`. `turns` limits how many large bodies are searched at once."""
        self._file.seek(0)
        try:
            if self._stored > _IN_MEMORY:
                return await self._search_in_subprocess(boundary, turns)
            return model_field.find(self._file.read(), boundary) if self._stored else None
        except ValueError as error:
            kind = "a JSON object" if boundary is None else "a multipart form"
            raise Refused(400, "bad_request", f"The request's body cannot be read as {kind}: {error}.") from None

    def replace(self, start: int, end: int, new: bytes) -> None:
        self._edit = (new, start, end)

    def _range(self, start: int, end: int) -> Iterator[bytes]:
        self._file.seek(start)
        for position in range(start, end, _CHUNK_BYTES):
            yield self._file.read(min(_CHUNK_BYTES, end - position))

    def pieces(self) -> Iterator[bytes]:
        new, start, end = self._edit
        yield from self._range(0, start)
        yield from filter(None, [new])
        yield from self._range(end, self._stored)
