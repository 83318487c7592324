"""Write files atomically, and read them back. Each of our JSON files carries a format number.

A file in the table of `stored_files` is checked whenever it is read. While it is damaged, readers get its spare copy.
"""

import codecs
import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..schema import paths
from ..schema.json_values import Json, digest
from .errors import NodeError
from .stored_files import HEADER, StoredFile, content_fault, row_of

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
FORMAT = 1


@contextlib.contextmanager
def _replacing(path: Path, data: bytes, mode: int) -> Iterator[str]:
    """Yield a temporary file with the data, which takes the place of `path` when the block ends."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fchmod(handle, mode)
            os.fsync(handle)
        yield temporary
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def write_bytes(path: Path, data: bytes, mode: int = 0o644, group: str | None = None) -> None:
    """Replace a file in one step, so that neither a crash nor a power cut leaves half of it."""
    with _replacing(path, data, mode) as temporary:
        if group:
            shutil.chown(temporary, group=group)
        if (row := row_of(path)) and row.spare:
            spare_of(path).unlink(missing_ok=True)  # an outdated copy could bring back a revoked key
    keep_spare(path)


def _load(path: Path) -> tuple[bytes, os.stat_result]:
    with path.open("rb") as stream:
        return stream.read(), os.fstat(stream.fileno())


def copy(source: Path, target: Path) -> None:
    """Copy a file in one step, with its owner, its mode and its date."""
    data, state = _load(source)
    with _replacing(target, data, stat.S_IMODE(state.st_mode)) as temporary:
        os.chown(temporary, state.st_uid, state.st_gid)
        os.utime(temporary, ns=(state.st_mtime_ns, state.st_mtime_ns))


def spare_of(path: Path) -> Path:
    folder = path.parent
    if folder.parent == paths.RELEASES and folder.is_symlink():  # `current` or `previous`
        folder = paths.RELEASES / folder.readlink().name
    return paths.SPARES / f"{digest(str(folder))}-{path.name}"


def _is_owners_unit(row: StoredFile, path: Path) -> bool:
    """Tell whether a unit with one of our names is the owner's own."""
    if not row.shared_name:
        return False
    data = path.read_bytes() if path.is_file() else b""
    if data.startswith(HEADER):
        return False
    if b"[Service]" in data or path.is_symlink():
        return True
    slot = row.slot_of(path)
    return path.stem not in slot.units((read_json(slot.own(paths.DEPLOYMENT)) or {}).get("units", ()))


def _fault_against_spare(row: StoredFile, data: bytes, state: os.stat_result, spare: Path) -> str:
    """Describe damage that shows only when a file is compared with its spare copy. Empty if there is none."""
    try:
        kept, then = _load(spare)
    except OSError:
        return ""
    if row.check and kept.startswith(data) and kept.strip() != data.strip():
        return "it is cut short"
    return "its bytes have changed without a write" if data != kept and state.st_mtime_ns == then.st_mtime_ns else ""


def fault(path: Path) -> str:
    """Describe how a file listed in `stored_files` is damaged. Empty if it is intact, absent or not ours."""
    if not (row := row_of(path)):
        return ""
    try:
        if _is_owners_unit(row, path):
            return ""
        data, state = _load(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    return content_fault(row, path, data, FORMAT) or _fault_against_spare(row, data, state, spare_of(path))


def sound(path: Path) -> Path:
    """Return the path to read: the spare copy if the file is damaged and the copy is intact, otherwise the file."""
    if fault(path) and (row := row_of(path)):
        with contextlib.suppress(OSError):
            if not content_fault(row, path, spare_of(path).read_bytes(), FORMAT):
                return spare_of(path)
    return path


def stand_in(path: Path) -> Json | None:
    """Rebuild the content of a damaged file from the node's other files. None if that is not possible."""
    row = row_of(path)
    with contextlib.suppress(OSError):
        if row and row.stand_in and (document := row.stand_in(row.slot_of(path), read_json)) is not None:
            return {**document, "format": FORMAT}
    return None


def keep_spare(path: Path) -> None:
    """Update the spare copy of an intact file. If the disk has no room, the file has no spare copy."""

    def identity(file: Path) -> object:
        data, state = _load(file)
        return data, state.st_mode, state.st_uid, state.st_gid, state.st_mtime_ns

    if not (row := row_of(path)) or not row.spare or fault(path):
        return
    spare = spare_of(path)
    with contextlib.suppress(OSError):
        if _is_owners_unit(row, path) or (spare.exists() and (spare.is_dir() or identity(spare) != identity(path))):
            remove(spare)
        if not spare.exists() and not _is_owners_unit(row, path):
            copy(path, spare)


def flush(path: Path) -> None:
    """Wait until a file's content, or the names in a folder, are on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def render(document: Mapping[str, object]) -> str:
    return json.dumps({**document, "format": FORMAT}, indent=2, sort_keys=True) + "\n"


def write_json(path: Path, document: Mapping[str, object], mode: int = 0o644, group: str | None = None) -> None:
    write_bytes(path, render(document).encode(), mode, group)


def read_json(path: Path) -> Json | None:
    """Read one of our files. None if it is missing, or damaged beyond repair; one from a newer release is an error."""
    source = sound(path) if fault(path) else None
    if source == path:
        return stand_in(path)
    try:
        document = json.loads((source or path).read_bytes())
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


def decode(data: bytes, errors: str = "replace") -> str:
    """Decode an owner's file as UTF-8, or by its mark as UTF-16, in which PowerShell and Notepad save."""
    return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig", errors)


def read_text(path: Path) -> str | None:
    """Read any text file. None if it cannot be read, or is one of ours and damaged beyond repair."""
    source = sound(path) if fault(path) else None
    try:
        return None if source == path else (source or path).read_text(errors="replace")
    except OSError:
        return None


def file_diff(path: Path | str, before: str | None, after: str | None) -> Json:
    """Return a file's change in the form that --diff prints."""
    return {"before_header": str(path), "after_header": str(path), "before": before or "", "after": after or ""}


def hidden_diff(path: Path | str) -> Json:
    """Return a --diff entry that names a file without its content, which may be secret."""
    return file_diff(path, "", "(The content is not shown.)\n")


def link(path: Path, target: Path | str) -> None:
    """Create or replace a symbolic link atomically."""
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
    """Hold an exclusive lock on a folder during the block, waiting for it if necessary."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_under(folder: Path) -> Iterator[os.stat_result]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                yield os.lstat(os.path.join(parent, name))


def written_size(state: os.stat_result) -> int:
    """Return a file's size without the holes that a download in ranges has yet to fill."""
    return min(state.st_size, state.st_blocks * 512)


def tree_size(folder: Path) -> int:
    return sum(map(written_size, files_under(folder)))


def human(size: float) -> str:
    """Format a number of bytes, such as "1.5 GiB"."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 2**10:.0f} KiB"
