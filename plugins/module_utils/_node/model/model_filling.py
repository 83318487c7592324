"""Fill a model's folder without overwriting the owner's files. Whatever is in the way is renamed or moved."""

import contextlib
import functools
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..base.jobs import Job
from ..base.store import write_json
from ..schema.job_specs import Folder
from ..schema.json_values import Json
from ..schema.paths import PIN
from ..transfer import artifact, download
from ..transfer.filling import Filling
from . import model_folder

CHANGED = ".changed"


def _free_path(path: Path) -> Path:
    names = (f"{path.name}{CHANGED}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    return next(free for free in map(path.with_name, names) if not os.path.lexists(free))


def set_aside(path: Path) -> None:
    """Rename an owner's link or folder that is in our way. It stays in its folder, so relative links still work."""
    path.rename(_free_path(path))


def _is_prefix_of(part: Path, whole: Path) -> bool:
    """Tell whether the content of `part` is a prefix of the content of `whole`."""
    with artifact.reading(part) as short, artifact.reading(whole) as full:
        return all(block == full.read(len(block)) for block in iter(lambda: short.read(2**20), b""))


class ModelFilling(Filling):
    """Fills a model's folder. Each file is recorded before it is written, so an unfinished folder can be deleted."""

    def __init__(self, job: Job, step: Folder, places: Sequence[str] = (), folder: Path | None = None) -> None:
        super().__init__(job, step, places, folder)
        self._claimed: dict[str, Json] = {}
        self._kept: list[str] = []

    @functools.cached_property
    def _changed_folder(self) -> Path:
        """Return the folder beside ours for the files that someone else has written."""
        return _free_path(self.folder)

    def _move_out(self, name: str, size: int) -> None:
        """Move a file out of the folder. A short one may be our partial download, so a copy stays to resume from."""
        path, kept = self.folder / name, self._changed_folder / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept = Path(shutil.move(path, _free_path(kept) if kept.exists() else kept))
        self._kept.append(name)
        self.job.log(f"{path} is not what we wrote, and is kept as {kept}")
        download.discard(path)
        if kept.stat().st_size < size and kept.stat().st_nlink == 1:
            shutil.copyfile(kept, path)

    def _clear_obstacles(self, names: Iterable[str]) -> None:
        for name in names:
            if obstacle := model_folder.obstacle(self.folder, name):
                set_aside(obstacle)

    def _record_expected(self, files: Mapping[str, Json]) -> None:
        write_json(self.folder / model_folder.EXPECTED, {"id": self.step["id"], "files": files})

    @contextlib.contextmanager
    def writing(self) -> Iterator[bool]:
        is_diverted = self.folder.is_dir() and self.folder.resolve().name != self.folder.name
        if is_diverted and not self.is_done():  # the owner's link to a folder that has another name
            set_aside(self.folder)
        with super().writing() as unfinished:
            yield unfinished

    def unseal(self) -> None:
        """Set aside files that differ from the receipt, or a shorter one would look like a partial download."""
        files, is_sealed = model_folder.record(self.folder)
        if is_sealed:
            self._clear_obstacles(files)
            for name in files.keys() - model_folder.our_files(self.folder):
                if (self.folder / name).exists():
                    self._move_out(name, files[name]["size"])
        self._record_expected(files)
        super().unseal()

    def claim(self, wanted: Mapping[str, Json]) -> None:
        """Move aside whatever is not ours at these files' paths, and record the files as expected."""
        # An imported file can be checked only on the node that has the original. The others get its hash later.
        new = {
            name: entry
            for name, entry in wanted.items()
            if name != PIN and self._claimed.get(name) != entry and os.path.exists(entry.get("path", self.folder))
        }
        earlier = model_folder.record(self.folder).files if new else {}

        def is_ours(name: str) -> bool:
            path, recorded = self.folder / name, earlier.get(name)
            if not path.exists() or (recorded and model_folder.is_partial(path, recorded)):
                return True
            return any(model_folder.has_content(path, entry) for entry in (new[name], recorded) if entry)

        self._clear_obstacles(new)
        with ThreadPoolExecutor(8) as pool:
            for name, ours in zip(new, list(pool.map(is_ours, new)), strict=True):
                if not ours:
                    self._move_out(name, new[name]["size"])
        if new:
            self._record_expected(earlier | new)
            self._claimed |= new

    def gather(self, wanted: Mapping[str, Json]) -> dict[str, Json]:
        self.claim(self.lacking(wanted))
        return super().gather(wanted)

    def lends(self, neighbour: Path) -> bool:
        """Tell whether to link files from a folder. Only ours qualify: training may change the owner's copy."""
        return model_folder.is_ours(neighbour)

    def seal(self, files: Mapping[str, Json], meta: Json) -> None:
        super().seal(files, meta)
        (self.folder / model_folder.EXPECTED).unlink(missing_ok=True)
        for name in files.keys() & self._kept:
            if _is_prefix_of(kept := self._changed_folder / name, self.folder / name):  # it was ours, and cut short
                kept.unlink()
                for parent in Path(name).parents:
                    with contextlib.suppress(OSError):
                        (self._changed_folder / parent).rmdir()
