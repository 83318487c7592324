"""Folders that one node fills and the others copy. Such a folder counts only once it has its receipt."""

import contextlib
import fcntl
import hashlib
import io
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..base.errors import NodeError
from ..base.observe_host import disk
from ..base.store import file_sha256, flush, human, read_json, remove, sound, tree_size, write_json
from ..schema import paths
from ..schema.facts import Stored
from ..schema.job_specs import Folder
from ..schema.json_values import Json, digest
from ..schema.paths import FOLDER_LOCK, RECEIPT


def folder_of(step: Folder) -> Path:
    return paths.ARTIFACTS[step["kind"]] / step["id"]


def receipt(folder: Path) -> Json | None:
    return read_json(folder / RECEIPT)


def sealed_at(folder: Path) -> int:
    """Return when a folder got its receipt, in nanoseconds."""
    return sound(folder / RECEIPT).stat().st_mtime_ns


def _stamp(state: os.stat_result) -> dict[str, int]:
    return {"inode": state.st_ino, "written": state.st_mtime_ns, "changed": state.st_ctime_ns, "names": state.st_nlink}


def _is_link_unchanged(state: os.stat_result, then: Mapping[str, int]) -> bool:
    """Tell whether a file hard-linked from the owner's cache is unchanged.

    Deleting a link also updates the ctime, so the ctime is ignored if the number of links has changed.
    """
    now = _stamp(state)
    untouched = now["changed"] == then["changed"] or now["names"] != then["names"]
    return untouched and now["written"] == then["written"] and bool(state.st_mode & stat.S_IROTH)


def _fault(path: Path, size: int, sealed: int, borrowed: Mapping[str, int] | None) -> str:
    try:
        state = sound(path).stat()
    except OSError:
        return "it is missing"
    if not stat.S_ISREG(state.st_mode):
        return "it is not a file"
    if state.st_size != size:
        return f"it has {state.st_size} bytes, not {size}"
    if borrowed and borrowed["inode"] == state.st_ino:
        return "" if _is_link_unchanged(state, borrowed) else "it was changed in the cache that it is linked from"
    return "it has changed since it was verified" if state.st_mtime_ns > sealed else ""


def faults(folder: Path, found: Json) -> dict[str, str]:
    """Return the fault of each file that has the wrong size or was written after the receipt. No weights are read."""
    try:
        sealed = sealed_at(folder)
    except OSError:  # a job has just begun to fill the folder
        sealed = 0
    files, borrowed = found["files"], found.get("borrowed", {})
    every = {name: _fault(folder / name, entry["size"], sealed, borrowed.get(name)) for name, entry in files.items()}
    return {name: fault for name, fault in every.items() if fault}


def intact(folder: Path, found: Json) -> bool:
    return not faults(folder, found)


def reading(path: Path) -> io.BufferedReader:
    """Open a file for reading. As root, keep its access time: only root or the file's owner may use O_NOATIME."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOATIME * (os.geteuid() == 0)))


def hashes(path: Path, as_blob: bool) -> tuple[str, ...]:
    """Return a file's SHA-256 and, if asked, the ids that git has for it in its two object formats."""
    with reading(path) as stream:
        if not as_blob:
            return (hashlib.file_digest(stream, "sha256").hexdigest(),)
        header = b"blob %d\0" % os.fstat(stream.fileno()).st_size
        sums = (hashlib.sha256(), hashlib.sha1(header, usedforsecurity=False), hashlib.sha256(header))
        while block := stream.read(2**20):
            for each in sums:
                each.update(block)
    return tuple(each.hexdigest() for each in sums)


def _matches(path: Path, entry: Json) -> bool:
    try:
        return bool(hashes(sound(path), False)[0] == entry["sha256"])
    except OSError:
        return False


def verify(folder: Path) -> list[str]:
    """Hash a folder's files and return those that differ from the receipt.

    So that the next run notices at once, each is dated after the receipt, or unlinked if the owner's cache has it too.
    """
    found = receipt(folder) or {"files": {}}
    files = found["files"]
    with ThreadPoolExecutor(8) as pool:
        good = list(pool.map(lambda name: _matches(folder / name, files[name]), files))
    bad = [name for name, matches in zip(files, good, strict=True) if not matches]
    for name in {*bad} - faults(folder, found).keys():
        if name in found.get("borrowed", {}) and (folder / name).lstat().st_nlink > 1:
            (folder / name).unlink()
        else:
            os.utime(folder / name, ns=(time.time_ns(), max(time.time_ns(), sealed_at(folder) + 10**9)))
    return bad


def edited_by_owner(folder: Path) -> list[str]:
    """Return the hard-linked files whose content the owner has changed. Only files with a fault are hashed."""
    found = receipt(folder) or {"files": {}}
    suspects = faults(folder, found).keys() & found.get("borrowed", {})
    return sorted(name for name in suspects if not _matches(folder / name, found["files"][name]))


@contextlib.contextmanager
def locked(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold a folder's write lock, which also excludes other nodes that have the folder on a network share."""
    folder.mkdir(exist_ok=True)
    with (folder / FOLDER_LOCK).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_locked(folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), (folder / FOLDER_LOCK).open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def is_ready(step: Folder) -> bool:
    """Tell whether a folder is complete and, if the plan expects a certain digest, has that digest."""
    found = receipt(folder_of(step))
    return found is not None and step.get("digest") in (None, found["digest"]) and intact(folder_of(step), found)


def described(folder: Path) -> Stored:
    found = receipt(folder)
    return Stored(
        digest=found["digest"] if found else None,
        intact=found is not None and intact(folder, found),
        size=tree_size(folder),
        meta=found["meta"] if found else {},
    )


def folders_in(root: Path) -> dict[str, Stored]:
    return {folder.name: described(folder) for folder in sorted(root.glob("[!.]*/"))}


def unseal(folder: Path) -> None:
    """Remove a folder's receipt before writing to it. The folder counts as incomplete until `seal`."""
    folder.mkdir(exist_ok=True)
    for name in (receipt(folder) or {}).get("files", ()):
        if (folder / name).is_dir():
            remove(folder / name)
    remove(folder / RECEIPT)


def measure(folder: Path, names: list[str]) -> dict[str, Json]:
    """Return the size and SHA-256 of each named file."""
    with ThreadPoolExecutor(8) as pool:
        hashes = list(pool.map(lambda name: file_sha256(folder / name), names))
    return {name: {"size": (folder / name).stat().st_size, "sha256": h} for name, h in zip(names, hashes, strict=True)}


def seal(folder: Path, files: Mapping[str, Json], meta: Json, borrowed: Collection[str] = ()) -> None:
    """Flush the files to disk, and then write the receipt. `borrowed` names those linked from the owner's cache."""
    for name in files:
        flush(folder / name)
    stamps = {"borrowed": {name: _stamp((folder / name).stat()) for name in borrowed}} if borrowed else {}
    write_json(folder / RECEIPT, {"files": files, "digest": digest(files), "meta": meta, **stamps})
    sealed = sealed_at(folder)
    for name in files.keys() - borrowed:
        if (folder / name).stat().st_mtime_ns > sealed:  # dated in the future, it would never count as verified
            os.utime(folder / name, ns=(sealed, sealed))


def known_files(root: Path, is_wanted: Callable[[Path], bool] | None = None) -> dict[str, Path]:
    """Return every file in the complete folders under `root`, by its SHA-256."""
    found = {}
    for folder in filter(is_wanted, root.glob("[!.]*/")):
        sealed = receipt(folder)
        if sealed and intact(folder, sealed):
            found.update({entry["sha256"]: folder / name for name, entry in sealed["files"].items()})
    return found


def require_space(folder: Path, total: int) -> None:
    needed, place = total - tree_size(folder), disk(folder)
    if needed > place["free"]:
        raise NodeError(
            f"{folder} needs another {human(needed)}, and {place['mount']} has {human(place['free'])} free. "
            "Free some space, as with `gb10 weights --prune`, and run again; what has arrived is kept."
        )
