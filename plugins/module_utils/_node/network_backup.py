"""Exact copies of network files, and the backup of those that we took over."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping
from pathlib import Path

from . import paths
from .errors import NodeError
from .store import Json, digest, link, read_json, read_text, write_bytes, write_json

BACKUP = paths.STATE / "network-backup.json"


def snapshot(path: Path) -> Json | None:
    if path.is_symlink():
        return {"link": os.readlink(path)}
    if not path.exists():
        return None
    found, data = path.stat(), base64.b64encode(path.read_bytes()).decode()
    return {"data": data, "mode": found.st_mode & 0o7777, "owner": [found.st_uid, found.st_gid]}


def put_back(path: Path, old: Json | None) -> None:
    if old is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if "link" in old:
        link(path, old["link"])
    else:
        write_bytes(path, base64.b64decode(old["data"]), old["mode"])
        os.chown(path, *old.get("owner", (-1, -1)))


def read(backup: Path = BACKUP) -> dict[str, Json]:
    """For each path: its `versions`, the first one first, and a digest of what we `left` there."""
    found = read_json(backup)
    if found is None and backup.exists():
        raise NodeError(f"{backup}, the backup of your network files, is damaged. Mend it, or move it away.")
    return dict(found["files"]) if found else {}


def keep(rewritten: Mapping[str, str | None], backup: Path = BACKUP) -> None:
    """Call this before the files get their new text."""
    files = read(backup)
    for name, text in rewritten.items():
        versions, now = files.get(name, {}).get("versions", []), snapshot(Path(name))
        files[name] = {"versions": versions if now in versions else [*versions, now], "left": digest(text)}
    write_json(backup, {"files": files}, 0o600)


def restore(backup: Path = BACKUP) -> None:
    """What the owner has written since stays beside the file, under a name that netplan and NetworkManager ignore."""
    for name, entry in read(backup).items():
        path, first, now = Path(name), entry["versions"][0], snapshot(Path(name))
        if now not in (None, first) and digest(read_text(path)) != entry["left"]:
            put_back(Path(f"{name}.edited~"), now)
        put_back(path, first)
