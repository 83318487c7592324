"""The read-only part of Hugging Face's Xet storage, from which `hf download` takes large files."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from lab.mirror.reply import NOT_FOUND, Reply, as_json

_CHUNK = 2**16
_XORB = 128 * _CHUNK  # a xorb is a run of chunks


def _xorb(path: Path, start: int) -> bytes:
    """Frame each chunk with the format's version, its stored size, no compression, and its size."""
    with path.open("rb") as handle:
        handle.seek(start)
        data = handle.read(_XORB)
    chunks = [data[first : first + _CHUNK] for first in range(0, len(data), _CHUNK)]
    return b"".join((b"\0" + len(chunk).to_bytes(3, "little")) * 2 + chunk for chunk in chunks)


class Storage:
    """Serves each file that it has given a hash."""

    def __init__(self, url: str) -> None:
        self.url = f"{url}/xet"
        self._files: dict[str, Path] = {}

    def add(self, path: Path, sha256: str) -> str:
        """Return a file's stand-in for a Xet hash: 64 hex digits that follow from its content, and are no SHA-256."""
        name = hashlib.blake2s(sha256.encode()).hexdigest()
        self._files[name] = path
        return name

    def _reconstruction(self, name: str, size: int) -> Reply:
        """Say where all of a file's chunks are. The client would ask for a very large file in parts."""
        terms, places = [], {}
        for start in range(0, size, _XORB):
            length = min(_XORB, size - start)
            xorb, count = hashlib.blake2s(f"{name} {start}".encode()).hexdigest(), -(-length // _CHUNK)
            chunks, stored = {"start": 0, "end": count}, {"start": 0, "end": length + 8 * count - 1}
            terms.append({"hash": xorb, "unpacked_length": length, "range": chunks})
            places[xorb] = [{"range": chunks, "url": f"{self.url}/xorbs/{name}/{start}", "url_range": stored}]
        return as_json({"offset_into_first_range": 0, "terms": terms, "fetch_info": places})

    def answer(self, path: str) -> Reply:
        match = re.fullmatch(r"/xet/(?:v1/reconstructions|xorbs)/(\w+)(?:/(\d+))?", path)
        if match is None or (file := self._files.get(match[1])) is None:
            return NOT_FOUND
        return Reply(_xorb(file, int(match[2]))) if match[2] else self._reconstruction(match[1], file.stat().st_size)
