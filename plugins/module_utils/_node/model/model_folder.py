"""Tell which folders in a store are our models, and which files in such a folder are ours.

A folder is ours only under the name that we gave it. A file in it is ours only if our record lists it, and it still has
that content. The record is the receipt or, while the folder is being filled, the list of the files that are expected.
"""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ..base.folder_names import is_generated
from ..base.store import read_json
from ..schema.json_values import Json
from ..schema.paths import FOLDER_LOCK, PIN, RECEIPT
from ..transfer import artifact, download
from .model_source import folder_name

EXPECTED = ".gb10-expected.json"
BOOKKEEPING = (PIN, EXPECTED, RECEIPT, FOLDER_LOCK)  # in the order of deletion
# A download's note of its ranges, and the temporary file of a write that was cut off
_SCRATCH = re.compile(r"\..+\.gb10-ranges(\.\w{8})?|\.\.?gb10-(model|expected|receipt)\.json\.\w{8}")


class Record(NamedTuple):
    """The files that we wrote into a folder. Unless `is_sealed` is set, some may be unfinished."""

    files: dict[str, Json]
    is_sealed: bool


def record(folder: Path) -> Record:
    sealed = artifact.receipt(folder)
    listed = (sealed or read_json(folder / EXPECTED) or read_json(folder / PIN) or {}).get("files", {})
    return Record({name: entry for name, entry in listed.items() if name != PIN}, bool(sealed))


def has_our_name(folder: Path) -> bool:
    """Tell whether a path leads to a model of ours, under the name that we gave it."""
    if not is_generated(folder.name) or not any(os.path.lexists(folder / name) for name in BOOKKEEPING):
        return False
    if given := (read_json(folder / EXPECTED) or read_json(folder / PIN) or {}).get("id"):
        return bool(given == folder.name)
    model = (artifact.receipt(folder) or {}).get("meta", {}).get("name")
    return not model or folder_name(model, None).rpartition("-")[0] == folder.name.rpartition("-")[0]


def is_ours(folder: Path) -> bool:
    """Tell whether we made a folder. A link to one is the owner's, whatever its name."""
    return not folder.is_symlink() and has_our_name(folder)


def obstacle(folder: Path, name: str) -> Path | None:
    """Return the first part of a file's path that exists with the wrong type, such as a link."""
    path = folder
    for part in Path(name).parts:
        path /= part
        is_right_kind = stat.S_ISREG if path == folder / name else stat.S_ISDIR
        if os.path.lexists(path) and not is_right_kind(path.lstat().st_mode):
            return path
    return None


def has_content(path: Path, entry: Json) -> bool:
    """Tell whether a file matches an entry's hash or, if there is no hash, the file that it is imported from."""
    try:
        if path.stat().st_size != entry["size"]:
            return False
        wanted = entry.get("blob") or entry.get("sha256") or artifact.hashes(Path(entry["path"]), False)[0]
        return wanted in artifact.hashes(path, "blob" in entry)
    except (OSError, KeyError):
        return False


def is_partial(path: Path, entry: Json) -> bool:
    """Tell whether an expected file is still arriving. One without a known hash counts as such until the receipt."""
    is_unknown = not entry.keys() & {"blob", "sha256", "path"}
    return is_unknown or path.stat().st_size < entry["size"] or download.note_of(path).exists()


def _present(folder: Path, files: Mapping[str, Json]) -> list[str]:
    return [name for name in files if not obstacle(folder, name) and (folder / name).exists()]


def our_files(folder: Path) -> set[str]:
    """Return the names of the files that are as we wrote them. All are read, since timestamps can be kept or set."""
    files, is_sealed = record(folder)

    def is_as_written(name: str) -> bool:
        return (not is_sealed and is_partial(folder / name, files[name])) or has_content(folder / name, files[name])

    with ThreadPoolExecutor(8) as pool:
        names = _present(folder, files)
        return {name for name, ours in zip(names, pool.map(is_as_written, names), strict=True) if ours}


def our_files_by_date(folder: Path) -> set[str]:
    """Return the names of the files that seem to be as we wrote them, without reading any."""
    changed = artifact.faults(folder, artifact.receipt(folder) or {"files": {}})
    return set(_present(folder, record(folder).files)) - changed.keys()


def _subfolders(folder: Path) -> list[Path]:
    """List the folders that we made for the recorded files, the deepest first."""
    named = {parent for name in record(folder).files for parent in Path(name).parents[:-1]}
    paths = sorted((folder / each for each in named), reverse=True)
    return [path for path in paths if path.is_dir() and path.resolve() == folder.resolve() / path.relative_to(folder)]


def _entries(folder: Path) -> Iterator[Path]:
    """Yield the entries of a folder and of our subfolders in it, but not those subfolders themselves."""
    subfolders = _subfolders(folder)
    return (path for parent in (folder, *subfolders) for path in sorted(parent.iterdir()) if path not in subfolders)


def other_files(folder: Path) -> list[Path]:
    """List what the owner has added to one of our folders, or has visibly changed there."""
    ours = {folder / name for name in (*our_files_by_date(folder), *BOOKKEEPING)}
    return [path for path in _entries(folder) if path not in ours and not _SCRATCH.fullmatch(path.name)]


def delete(folder: Path, on_wait: Callable[[], None]) -> None:
    """Delete our files, and the folder if nothing else is in it. The record goes last, so this can be repeated."""
    with artifact.locked(folder, on_wait):
        subfolders, ours = _subfolders(folder), our_files(folder)
        scratch = [path for path in _entries(folder) if _SCRATCH.fullmatch(path.name)]
        for path in (*(folder / name for name in ours), *scratch):
            path.unlink()
        for subfolder in subfolders:
            with contextlib.suppress(OSError):
                subfolder.rmdir()
        for name in BOOKKEEPING:
            (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
