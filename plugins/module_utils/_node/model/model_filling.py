"""Fill a model's folder without writing over anything of the owner's. What is in the way is set aside."""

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
    """Rename a link or a folder of the owner's that is in our way. It stays in its folder, so relative links hold."""
    path.rename(_free_path(path))


def _is_beginning(part: Path, whole: Path) -> bool:
    """Tell whether a file has nothing but the first bytes of another."""
    with artifact.reading(part) as short, artifact.reading(whole) as full:
        return all(block == full.read(len(block)) for block in iter(lambda: short.read(2**20), b""))


class ModelFilling(Filling):
    """It lists each file in the folder's record before it writes that, so an unfinished folder can be deleted too."""

    def __init__(self, job: Job, step: Folder, places: Sequence[str] = (), folder: Path | None = None) -> None:
        super().__init__(job, step, places, folder)
        self._claimed: dict[str, Json] = {}
        self._kept: list[str] = []

    @functools.cached_property
    def _changed(self) -> Path:
        """Return the folder beside ours for the files that someone else has written."""
        return _free_path(self.folder)

    def _keep(self, name: str, size: int) -> None:
        """Move a file out of the folder. A short one may be ours, cut off, so the download goes on from a copy."""
        path, kept = self.folder / name, self._changed / name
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

    def _expect(self, files: Mapping[str, Json]) -> None:
        write_json(self.folder / model_folder.EXPECTED, {"id": self.step["id"], "files": files})

    @contextlib.contextmanager
    def writing(self) -> Iterator[bool]:
        is_diverted = self.folder.is_dir() and self.folder.resolve().name != self.folder.name
        if is_diverted and not self.is_done():  # the owner's link to a folder that has another name
            set_aside(self.folder)
        with super().writing() as unfinished:
            yield unfinished

    def unseal(self) -> None:
        """Set aside what differs from the receipt. Without that, a shorter file would pass for a partial one."""
        files, is_sealed = model_folder.record(self.folder)
        if is_sealed:
            self._clear_obstacles(files)
            for name in files.keys() - model_folder.our_files(self.folder):
                if (self.folder / name).exists():
                    self._keep(name, files[name]["size"])
        self._expect(files)
        super().unseal()

    def claim(self, wanted: Mapping[str, Json]) -> None:
        """Clear the places of these files, and put them on record."""
        # An import's file can be judged only on the node that has the original. The others hear its hash later.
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
                    self._keep(name, new[name]["size"])
        if new:
            self._expect(earlier | new)
            self._claimed |= new

    def gather(self, wanted: Mapping[str, Json]) -> dict[str, Json]:
        self.claim(self.lacking(wanted))
        return super().gather(wanted)

    def lends(self, neighbour: Path) -> bool:
        """Take only our own models: a file that is linked from the owner's copy would change with their training."""
        return model_folder.is_ours(neighbour)

    def seal(self, files: Mapping[str, Json], meta: Json) -> None:
        super().seal(files, meta)
        (self.folder / model_folder.EXPECTED).unlink(missing_ok=True)
        for name in files.keys() & self._kept:
            if _is_beginning(kept := self._changed / name, self.folder / name):  # it was ours, and cut short
                kept.unlink()
                for parent in Path(name).parents:
                    with contextlib.suppress(OSError):
                        (self._changed / parent).rmdir()
