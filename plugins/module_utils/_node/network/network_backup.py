"""Snapshot and restore network files, and keep the backup of the owner's files that we rewrote."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import NodeError
from ..base.store import link, read_json, read_text, write_bytes, write_json
from ..schema import paths
from ..schema.json_values import Json, digest

BACKUP = paths.NETWORK_BACKUP
Snapshots = dict[str, Json | None]  # by path; None stands for no file


def snapshots_from_texts(texts: Mapping[str, str | None]) -> Snapshots:
    """Turn texts into snapshots of files that only root may read, as netplan and NetworkManager demand."""
    return {
        name: None if text is None else {"data": base64.b64encode(text.encode()).decode(), "mode": 0o600}
        for name, text in texts.items()
    }


def snapshot(path: Path) -> Json | None:
    if path.is_symlink():
        return {"link": os.readlink(path)}
    if not path.exists():
        return None
    found, data = path.stat(), base64.b64encode(path.read_bytes()).decode()
    return {"data": data, "mode": found.st_mode & 0o7777, "owner": [found.st_uid, found.st_gid]}


def put_back(path: Path, old: Json | None) -> None:
    """Make a path match a snapshot. None deletes the file."""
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
    """Return for each path its `versions`, oldest first, and a digest of what we `left` there."""
    found = read_json(backup)
    if found is None and backup.exists():
        raise NodeError(f"{backup}, the backup of your network files, is damaged. Mend it, or move it away.")
    return dict(found["files"]) if found else {}


def keep(rewritten: Mapping[str, str | None], backup: Path = BACKUP) -> None:
    """Back up the owner's network files. Call this before they get their new text."""
    files = read(backup)
    for name, text in rewritten.items():
        versions, now = files.get(name, {}).get("versions", []), snapshot(Path(name))
        files[name] = {"versions": versions if now in versions else [*versions, now], "left": digest(text)}
    write_json(backup, {"files": files}, 0o600)


def restore(backup: Path = BACKUP) -> None:
    """Put each file's first version back. A later edit stays beside it, under a name that netplan ignores."""
    for name, entry in read(backup).items():
        path, first, now = Path(name), entry["versions"][0], snapshot(Path(name))
        if now not in (None, first) and digest(read_text(path)) != entry["left"]:
            put_back(Path(f"{name}.edited~"), now)
        put_back(path, first)
