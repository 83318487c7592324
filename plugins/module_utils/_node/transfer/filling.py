"""Fill a folder with verified files. The job's status lists each one, so peers need not wait for the rest."""

import contextlib
import functools
import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..base.jobs import Job
from ..base.store import flush
from ..schema.job_specs import Folder, Offer, OfferStage
from ..schema.json_values import Json
from . import artifact, caches, download

_AT_ONCE = 8
_ANNOUNCED_BYTES = 2**20  # smaller files are listed along with the next large one


def for_each(files: Mapping[str, Json], work: Callable[[str, Json], object], at_once: int = _AT_ONCE) -> None:
    """Work on several files at a time, the largest first."""
    with ThreadPoolExecutor(at_once) as pool:
        try:
            list(pool.map(lambda name: work(name, files[name]), sorted(files, key=lambda name: -files[name]["size"])))
        finally:
            pool.shutdown(cancel_futures=True)


def total_of(files: Mapping[str, Json]) -> int:
    return sum(entry["size"] for entry in files.values())


class Filling:
    """A folder that a job is filling.

    `files` has the size and SHA-256 of each verified file. A wanted file's entry may give a `blob` or `xet` hash.
    """

    def __init__(self, job: Job, step: Folder, places: Sequence[str] = (), folder: Path | None = None) -> None:
        self.job, self.step, self.folder = job, step, folder or artifact.folder_of(step)
        self.caches = caches.Caches(places, job.log)
        self.files: dict[str, Json] = {}
        self._stage: OfferStage = "gathering"
        self._total, self._adding = 0, threading.Lock()

    def is_done(self) -> bool:
        found = artifact.receipt(self.folder)
        return bool(
            found and self.step.get("digest") in (None, found["digest"]) and artifact.intact(self.folder, found)
        )

    def unseal(self) -> None:
        artifact.unseal(self.folder)

    @contextlib.contextmanager
    def writing(self) -> Iterator[bool]:
        """Lock the folder, and yield whether anything is left to do. On a share, another node may have done it all."""
        with artifact.locked(self.folder, lambda: self.job.step("waiting for the node that writes to the same folder")):
            if not (done := self.is_done()):
                self.unseal()
            yield not done

    def announce(self, stage: OfferStage | None = None, total: int = 0) -> None:
        """Publish the verified files for peers to copy."""
        with self._adding:
            self._stage, self._total = stage or self._stage, total or self._total
            self.job.offer(Offer(id=self.step["id"], stage=self._stage, total=self._total, files=self.files))

    def add(self, name: str, sha256: str) -> None:
        size = (self.folder / name).stat().st_size
        download.note_of(self.folder / name).unlink(missing_ok=True)
        with self._adding:
            self.files[name] = {"size": size, "sha256": sha256}
        if size >= _ANNOUNCED_BYTES:
            self.announce()

    def accept(self, name: str, entry: Json) -> bool:
        """Add a file to `files` if it has the entry's hash, and delete it if not. It is flushed while it is hashed.

        A Xet hash cannot be computed here, so a file that has no other hash yet is checked by its size.
        """
        with ThreadPoolExecutor(1) as pool:
            flushing = pool.submit(flush, self.folder / name)
            found = artifact.hashes(self.folder / name, "blob" in entry)
            flushing.result()
        wanted = entry.get("blob", entry.get("sha256"))
        if matches := wanted in found if wanted else (self.folder / name).stat().st_size == entry["size"]:
            self.add(name, found[0])
        else:
            download.discard(self.folder / name)
        return matches

    def _has(self, name: str, entry: Json) -> bool:
        """Tell whether a file is complete and verified. A partial file is kept, unless it has other hard links."""
        target = self.folder / name
        if not target.exists():
            download.discard(target)
            return False
        state = target.stat()
        is_part = state.st_size < entry["size"] or download.note_of(target).exists()
        if (is_part and state.st_nlink > 1) or not state.st_mode & stat.S_IROTH:
            download.discard(target)
            return False
        return not is_part and self.accept(name, entry)

    def lends(self, neighbour: Path) -> bool:
        """Tell whether files may be linked from a folder beside this one."""
        return True

    @functools.cached_property
    def _sibling_files(self) -> dict[str, Path]:
        return artifact.known_files(self.folder.parent, self.lends)

    def _link(self, source: Path, name: str) -> bool:
        download.discard(self.folder / name)
        with contextlib.suppress(OSError):
            os.link(source, self.folder / name)
        return (self.folder / name).exists()

    def take(self, source: Path, name: str, entry: Json) -> bool:
        """Put a file of this node into the folder, and tell whether it has the entry's hash."""
        download.discard(self.folder / name)
        caches.place(source, self.folder / name)
        return self.accept(name, entry)

    def _find(self, name: str, entry: Json) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not entry.keys() & {"sha256", "blob", "xet"} or self._has(name, entry):
            return
        neighbour = self._sibling_files.get(entry.get("sha256", ""))
        if neighbour and self._link(neighbour, name) and self.accept(name, entry):
            return
        if (cached := self.caches.find(name, entry)) and self.take(cached, name, entry):
            self.job.log(f"{name} is taken from {cached}")

    def lacking(self, wanted: Mapping[str, Json]) -> dict[str, Json]:
        return {
            name: entry
            for name, entry in wanted.items()
            if name not in self.files or entry.get("sha256") not in (None, self.files[name]["sha256"])
        }

    def gather(self, wanted: Mapping[str, Json]) -> dict[str, Json]:
        """Reuse files from this folder, our other folders and the owner's caches. Return the files still missing."""
        for_each(self.lacking(wanted), self._find)
        return self.lacking(wanted)

    def seal(self, files: Mapping[str, Json], meta: Json) -> None:
        artifact.seal(self.folder, files, meta, [name for name in files if self.caches.shares(self.folder / name)])
