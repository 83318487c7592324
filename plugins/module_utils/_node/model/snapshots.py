"""Read a model's listing from a Hugging Face cache, for when the Hub gives none."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.store import read_text
from ..schema.json_values import Json
from ..transfer.caches import HASH, xet_hash_of
from . import checksums

_SHARD = re.compile(r"(.*-)(\d+)(-of-(\d+)\.\w+)")


class Snapshot(NamedTuple):
    commit: str
    folder: Path
    files: dict[str, Json]  # as `Hub.measure` gives them


def _listing(root: Path, commit: str) -> dict[str, Json | None]:
    """Return the Hub's listing of a commit, which `hf download` keeps when it fetches a whole model."""
    try:
        files = json.loads(read_text(root / "trees" / f"{commit}.json") or "")["files"]
        fields = ("size", "blob_id", "lfs_sha256", "xet_hash")
        return {file: checksums.from_listing(*map(listed.get, fields)) for file, listed in files.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _entry(path: Path, commit: str, listed: Json | None) -> Json | None:
    """Describe a complete file by the listing, or else by the blob that it links to, whose name is its ETag."""
    if not path.is_file():
        return None
    size, stored = path.stat().st_size, path.resolve()
    if listed:  # a Xet hash can be checked only against the blob's file name
        return listed if listed["size"] == size and listed.get("xet") in (None, stored.name) else None
    return checksums.from_etag(size, path.readlink().name, xet_hash_of(stored), commit) if path.is_symlink() else None


def _has_all_shards(names: Sequence[str]) -> bool:
    shards = filter(None, map(_SHARD.fullmatch, names))
    counts = {(shard[1], shard[3]): int(shard[4]) for shard in shards}
    return all(
        sum(name.startswith(before) and name.endswith(after) for name in names) >= count
        for (before, after), count in counts.items()
    )


def find(name: str, revision: str, caches: Sequence[str]) -> Iterator[Snapshot]:
    """Yield each cached copy of a revision, unless its download was visibly cut short."""
    model = f"models--{name.replace('/', '--')}"
    for root in (Path(cache, below, model) for cache in caches for below in ("", "hub")):
        commit = (read_text(root / "refs" / revision) or revision).strip()
        if HASH.fullmatch(commit) and (folder := root / "snapshots" / commit).is_dir():
            listing = _listing(root, commit)
            names = (str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())
            found = {file: _entry(folder / file, commit, listing.get(file)) for file in names}
            files = {file: entry for file, entry in found.items() if entry}
            if len(files) == len(found) and _has_all_shards(list(files)):
                yield Snapshot(commit, folder, files)
