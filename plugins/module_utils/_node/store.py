"""Files that are either whole or absent, and the format number that each of ours carries."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import NodeError

Json = dict[str, Any]
FORMAT = 1


def write_bytes(path: Path, data: bytes, mode: int = 0o644, group: str | None = None) -> None:
    """Replace a file in one step, so that neither a crash nor a power cut leaves half of it."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fchmod(handle, mode)
            os.fsync(handle)
        if group:
            shutil.chown(temporary, group=group)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def render(document: Json) -> str:
    return json.dumps({**document, "format": FORMAT}, indent=2, sort_keys=True) + "\n"


def write_json(path: Path, document: Json, mode: int = 0o644, group: str | None = None) -> None:
    write_bytes(path, render(document).encode(), mode, group)


def read_json(path: Path) -> Json | None:
    """Read one of our files. A missing or damaged one is None; one from a newer release is an error."""
    try:
        document = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        return None
    if document["format"] > FORMAT:
        raise NodeError(
            f"{path} has format {document['format']}, and this gb10.cluster reads up to {FORMAT}. "
            "Update the collection."
        )
    return document


def read_text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return None


def link(path: Path, target: Path | str) -> None:
    """Point a symbolic link somewhere in one step."""
    temporary = path.with_name(f".{path.name}.new")
    temporary.unlink(missing_ok=True)
    temporary.symlink_to(target)
    os.replace(temporary, path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Wait until no other process is in such a block for this folder."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(value: object) -> str:
    """A short name for any JSON value; the order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def tree_size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def human(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 2**10:.0f} KiB"
