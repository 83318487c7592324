"""Remove our folders, but not an owner's disk that is mounted or linked there, nor what else is on it."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from ..base.store import remove
from ..rollout import change_note
from ..schema import paths
from ..transfer import artifact


def mount_points() -> set[Path]:
    """From the kernel's table, since a bind mount looks like any folder."""
    fields = [line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
    return {Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), f))) for f in fields}


class Sweep:
    """`uid` is the service user's. `left` collects the owner's links and mount points, which stay."""

    def __init__(self, mounts: Collection[Path], uid: int | None, kept: Collection[Path], check_mode: bool) -> None:
        self._mounts, self._uid, self._kept, self._check_mode = mounts, uid, kept, check_mode
        self._folders = {paths.RUNTIME.parent, paths.RELEASES, paths.TOOLS, paths.HOME, *paths.ARTIFACTS.values()}
        self._files = {paths.RUNTIME, paths.DEPLOYMENT, paths.API_KEY, paths.RAY_TOKEN, paths.SECRET_ENV}
        self._files |= {paths.ENGINE_KEY, paths.NEXT_SECRET_ENV, paths.HISTORY, paths.ATTEMPT}
        self._files |= {change_note.FILE, paths.SPARES, paths.FP8_PROBE, paths.OUR_HAPROXY, paths.KEY_LINEAGE}
        self._files |= {paths.STORE, paths.REHEARSED, paths.ALERT_URL, paths.POSTED_ALERTS}
        self._files |= {key.with_suffix(".rotate") for key in (paths.API_KEY, paths.ENGINE_KEY, paths.RAY_TOKEN)}
        self._files |= {parent / name for parent in (paths.OPT, paths.RELEASES) for name in ("current", "previous")}
        self.changed = False
        self.left: list[Path] = []

    def _recognised(self, path: Path) -> bool:
        return artifact.is_ours(path) or path in self._files or path.lstat().st_uid == self._uid

    def _remove(self, path: Path) -> bool:
        self.changed = True
        if not self._check_mode:
            remove(path)
        return True

    def _tree(self, path: Path) -> bool:
        """Remove something of ours, around any mount point in it. Links are not followed."""
        real = path.parent.resolve() / path.name
        if real in self._mounts:
            self.left.append(path)
            return False
        if any(real in mount.parents for mount in self._mounts) and path.is_dir():
            for child in sorted(path.iterdir()):
                self._tree(child)
            return False
        return self._remove(path)

    def folder(self, path: Path, shared: bool = False) -> bool:
        """Clear one of our fixed folders, and say whether it is gone. If `shared`, only what we recognise goes."""
        if path in self._kept:
            return False
        borrowed = path.is_symlink() or path.resolve() in self._mounts
        if borrowed:
            self.left.append(path)
        if not path.is_dir():
            return not os.path.lexists(path)
        shared = shared or borrowed
        gone = [
            self.folder(child, shared)
            if child in self._folders
            else (not shared or self._recognised(child)) and self._tree(child)
            for child in sorted(path.iterdir())
        ]
        return all(gone) and not borrowed and self._remove(path)
