"""File hashes that are computed once and shared by all labs."""

from __future__ import annotations

import hashlib
from pathlib import Path

from lab.host import write_atomically

_WORTH_STORING = 1 << 20


class Digests:
    """SHA-256 sums, remembered for as long as a file keeps its inode, size and time."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def sha256(self, path: Path) -> str:
        stat = path.stat()
        note = self._folder / f"{stat.st_dev}-{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}"
        if note.exists():
            return note.read_text()
        with path.open("rb") as handle:
            digest = hashlib.file_digest(handle, "sha256").hexdigest()
        if stat.st_size >= _WORTH_STORING:
            write_atomically(note, digest)
        return digest
