"""Read a model's listing from a Hugging Face cache, for when the Hub gives none."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.store import read_text
from ..schema.json_values import Json

_SHARD = re.compile(r"(.*-)(\d+)(-of-(\d+)\.\w+)")


class Snapshot(NamedTuple):
    commit: str
    folder: Path
    files: dict[str, Json]  # as `Hub.measure` gives them


def _entry(path: Path) -> Json | None:
    """Describe a file by the blob that it links to, whose name is its hash."""
    tag = path.resolve().name
    if not path.is_file() or not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tag):
        return None
    return {"size": path.stat().st_size, "sha256" if len(tag) == 64 else "blob": tag}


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
        if re.fullmatch(r"[0-9a-f]{40}", commit) and (folder := root / "snapshots" / commit).is_dir():
            found = {str(path.relative_to(folder)): _entry(path) for path in folder.rglob("*") if not path.is_dir()}
            files = {file: entry for file, entry in found.items() if entry}
            if len(files) == len(found) and _has_all_shards(list(files)):
                yield Snapshot(commit, folder, files)
