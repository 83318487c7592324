"""Folders that one node fills and the others copy. Such a folder counts only once it has its receipt."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import paths
from .errors import NodeError
from .facts import Stored
from .observe_host import disk
from .store import Json, digest, file_sha256, human, read_json, tree_size, write_json

RECEIPT = "gb10-receipt.json"


def folder_of(step: Json) -> Path:
    return paths.ARTIFACTS[step["kind"]] / str(step["id"])


def receipt(folder: Path) -> Json | None:
    return read_json(folder / RECEIPT)


def intact(folder: Path, found: Json) -> bool:
    """Whether every file has its size and has not been written since the receipt. Reads no content."""
    try:
        sealed = (folder / RECEIPT).stat().st_mtime_ns
        states = [((folder / name).stat(), entry) for name, entry in found["files"].items()]
    except OSError:
        return False
    return all(state.st_size == entry["size"] and state.st_mtime_ns <= sealed for state, entry in states)


def is_ready(step: Json) -> bool:
    """Whether the folder is whole and, if the plan expects a certain content, has it."""
    found = receipt(folder_of(step))
    return found is not None and step.get("digest") in (None, found["digest"]) and intact(folder_of(step), found)


def survey(root: Path) -> dict[str, Stored]:
    stored = {}
    for folder in sorted(root.glob("[!.]*/")):
        found = receipt(folder)
        stored[folder.name] = Stored(
            digest=found["digest"] if found else None,
            intact=found is not None and intact(folder, found),
            size=tree_size(folder),
            meta=found["meta"] if found else {},
        )
    return stored


def unseal(folder: Path) -> None:
    """Make a folder ready for writing: until `seal`, nobody trusts it."""
    folder.mkdir(exist_ok=True)
    (folder / RECEIPT).unlink(missing_ok=True)


def measure(folder: Path, names: list[str]) -> dict[str, Json]:
    with ThreadPoolExecutor(8) as pool:
        hashes = list(pool.map(lambda name: file_sha256(folder / name), names))
    return {name: {"size": (folder / name).stat().st_size, "sha256": h} for name, h in zip(names, hashes, strict=True)}


def flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def seal(folder: Path, files: Mapping[str, Json], meta: Json) -> None:
    """Write the receipt, after the files that it vouches for are on disk."""
    for name in files:
        flush(folder / name)
    write_json(folder / RECEIPT, {"files": files, "digest": digest(files), "meta": meta})


def known_files(root: Path) -> dict[str, Path]:
    """Every file in the whole folders under `root`, by its SHA-256."""
    found = {}
    for folder in root.glob("[!.]*/"):
        sealed = receipt(folder)
        if sealed and intact(folder, sealed):
            found.update({entry["sha256"]: folder / name for name, entry in sealed["files"].items()})
    return found


def reuse(folder: Path, files: Mapping[str, Json]) -> None:
    """Hard-link the files that a neighbouring folder already holds, so that they are not fetched again."""
    known = known_files(folder.parent)
    for name, entry in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if entry.get("sha256") in known:
            with contextlib.suppress(OSError):
                os.link(known[entry["sha256"]], folder / name)


def require_space(folder: Path, total: int) -> None:
    needed, place = total - tree_size(folder), disk(folder)
    if needed > place["free"]:
        raise NodeError(
            f"{folder} needs another {human(needed)}, and {place['mount']} has {human(place['free'])} free. "
            "Free some space and run again; what has arrived is kept."
        )
