"""Find and read the libraries in a venv, a folder, a wheel or a single file."""

import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import NodeError
from . import library
from .binary import Binary, Unreadable
from .library import Library, Platform

MAX_WHEEL = 8 << 30
MAX_DIRECTORY = 32 << 20  # a wheel's list of files, which zipfile holds in memory
MAX_LIBRARY = 4 << 30  # unpacked from a wheel
MAX_EXPANSION = 50  # the unpacked size of a wheel's libraries, as a multiple of the wheel's size
FREE_EXPANSION = 64 << 20
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_PACKAGE = re.compile(r".*(?:^|/)(?:site-packages|dist-packages|[^/]+\.data/(?:platlib|purelib))/")
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def libraries(path: Path, platform: Platform) -> Iterator[Library]:
    if os.path.isdir(path):
        yield from _folder(Path(os.path.abspath(path)), platform)
    elif not os.path.isfile(path):
        raise NodeError(f"{path} is not a file or folder that can be read. Give a venv, folder, library or wheel.")
    elif path.suffix == ".whl":
        try:
            yield from _wheel(path, platform)
        except (Unreadable, OSError, *_ZIP_ERRORS) as error:
            yield Library(str(path), path.name, error=_reason(error))
    else:
        yield _file(str(path), path.name, platform)


def is_collection(path: Path) -> bool:
    return os.path.isdir(path) or path.suffix == ".whl"


def _reason(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or "it ends early"


def _file(path: str, name: str, platform: Platform) -> Library:
    try:
        if not os.path.isfile(path):  # opening a pipe would block
            raise Unreadable("it is a broken link or not a regular file")
        with open(path, "rb", buffering=0) as file:
            if name.endswith(".so") and _LINKER_SCRIPT.match(file.read(64)):
                return Library(path, name)
            return library.read(Binary(file), path, name, platform)
    except (Unreadable, OSError) as error:
        return Library(path, name, error=_reason(error))


def _folder(root: Path, platform: Platform) -> Iterator[Library]:
    """Yield the libraries under `root`. Follow links to files and to folders outside it; enter each folder once."""
    base = root.parent if os.path.isfile(root / "__init__.py") else root
    inside = os.path.join(os.path.realpath(root), "")
    pending, followed = [str(root)], set()
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError as error:
            yield Library(folder, os.path.basename(folder), error=_reason(error))
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name != "__pycache__":
                    pending.append(entry.path)
            elif entry.is_symlink() and os.path.isdir(entry.path):
                real = os.path.join(os.path.realpath(entry.path), "")
                if real not in followed and not real.startswith(inside) and not inside.startswith(real):
                    followed.add(real)
                    pending.append(entry.path)
            elif ".so" in entry.name and _LIBRARY.search(entry.name):
                name, found = _PACKAGE.subn("", entry.path)
                yield _file(entry.path, name if found else os.path.relpath(entry.path, base), platform)


def _wheel(path: Path, platform: Platform) -> Iterator[Library]:
    size = path.stat().st_size
    if size > MAX_WHEEL:
        raise Unreadable(f"it is larger than the limit of {MAX_WHEEL >> 30} GiB")
    count = _file_count(path, size)
    with zipfile.ZipFile(path) as wheel:
        if len(wheel.infolist()) != count:
            raise Unreadable("its list of files is damaged")
        for member in wheel.infolist():  # opening compares the name, so a damaged one cannot hide a library
            wheel.open(member).close()
        members = [member for member in wheel.infolist() if _LIBRARY.search(member.filename)]
        if sum(member.file_size for member in members) > max(FREE_EXPANSION, MAX_EXPANSION * size):
            raise Unreadable(f"its libraries unpack to more than the limit of {MAX_EXPANSION} times its size")
        for member in members:
            where, name = f"{path}/{member.filename}", _PACKAGE.sub("", member.filename)
            try:
                yield _member(wheel, member, where, name, platform)
            except (Unreadable, OSError, *_ZIP_ERRORS) as error:
                yield Library(where, name, error=_reason(error))


def _file_count(path: Path, size: int) -> int:
    """Read the zip's end records, and refuse a list of files that is too large before zipfile loads it."""
    with path.open("rb") as file:
        file.seek(max(0, size - (1 << 16) - 128))
        tail = file.read()
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise Unreadable("it is not a whole zip file")
    zip64 = end >= 76 and tail.startswith(b"PK\6\7", end - 20)
    field = tail[end - 36 : end - 28] if zip64 else tail[end + 12 : end + 16]
    if int.from_bytes(field, "little") > MAX_DIRECTORY:
        raise Unreadable(f"its list of files is larger than the limit of {MAX_DIRECTORY >> 20} MiB")
    return int.from_bytes(tail[end - 44 : end - 36] if zip64 else tail[end + 10 : end + 12], "little")


def _member(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, where: str, name: str, platform: Platform) -> Library:
    """Read a wheel's library through a temporary file: ELF needs seeks, and unpacking to the end checks the CRC."""
    if member.file_size > MAX_LIBRARY:
        raise Unreadable(f"it unpacks to more than the limit of {MAX_LIBRARY >> 30} GiB")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds only these
        raise Unreadable("it is packed with a method other than deflate")
    with wheel.open(member) as source, tempfile.TemporaryFile() as copy:
        while chunk := source.read(1 << 20):
            try:
                copy.write(chunk)
                copy.flush()
            except OSError as error:
                advice = "Free some space there, or set TMPDIR."
                raise NodeError(
                    f"Cannot unpack {name} in {tempfile.gettempdir()}: {_reason(error)}. {advice}"
                ) from None
        copy.seek(0)
        if name.endswith(".so") and _LINKER_SCRIPT.match(copy.read(64)):
            return Library(where, name)
        return library.read(Binary(copy), where, name, platform)
