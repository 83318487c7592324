"""Find files by their content in the owner's folders, and take them without changing those.

A file is cloned where the file system can do that. Otherwise weights are hard-linked, and the rest, which people edit,
is copied. A receipt notes each link, so that an edit through the owner's name shows.
"""

import contextlib
import fcntl
import functools
import itertools
import os
import pwd
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..schema.facts import CacheFacts
from ..schema.json_values import Json
from . import artifact

MOST_FILES = 50_000  # in one folder
_FICLONE = 0x40049409
_LINKED = (".safetensors", ".bin", ".pt", ".pth")
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # a Hugging Face cache names each blob after its hash


def folders(given: Sequence[str] | None) -> list[str]:
    """Return those of the folders that this node has. `~` is the home of the user who logged in."""
    home = pwd.getpwuid(int(os.environ.get("SUDO_UID", os.getuid()))).pw_dir
    wanted = ("~/.cache/huggingface/hub", "/root/.cache/huggingface/hub") if given is None else given
    named = (home + place[1:] if place.startswith("~") else place for place in wanted)
    return list(dict.fromkeys(filter(os.path.isdir, named)))


def _walk(folder: str) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _may_link(state: os.stat_result) -> bool:
    """Tell whether the service could read a file, and not write it."""
    return state.st_mode & (stat.S_IROTH | stat.S_IWOTH) == stat.S_IROTH


def is_linked_kind(name: str) -> bool:
    return name.endswith(_LINKED)


def place(source: Path, target: Path) -> None:
    """Give `target` the content of `source`, in as little room as the file system allows."""
    target.unlink(missing_ok=True)
    with artifact.reading(source) as original:
        with contextlib.suppress(OSError), target.open("xb") as copy:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
            return
        target.unlink(missing_ok=True)
        if is_linked_kind(target.name) and _may_link(os.fstat(original.fileno())):
            with contextlib.suppress(OSError):
                return os.link(source, target)
        with target.open("xb") as copy:
            shutil.copyfileobj(original, copy, 2**22)


class Caches:
    """The files in some folders, which are listed when they are first needed."""

    def __init__(self, places: Sequence[str], log: Callable[[str], None] = lambda _: None) -> None:
        self._places, self._log = places, log
        self._hashes: dict[tuple[Path, bool], tuple[str, str]] = {}
        self.crowded: list[str] = []
        self.corrupt: list[Path] = []

    @functools.cached_property
    def _by_size(self) -> dict[int, dict[Path, os.stat_result]]:
        found: dict[int, dict[Path, os.stat_result]] = defaultdict(dict)
        for folder in self._places:
            listing = _walk(folder)
            for path in itertools.islice(listing, MOST_FILES):
                with contextlib.suppress(OSError):  # a link to nothing
                    if stat.S_ISREG((state := path.stat()).st_mode):
                        found[state.st_size][path.resolve()] = state
            self.crowded += [folder] * (next(listing, None) is not None)
        return dict(found)

    def facts(self, device: int) -> CacheFacts:
        """Describe the files by their sizes. Only those on the store's `device` can be linked."""
        linkable = [
            size
            for size, files in self._by_size.items()
            if any(state.st_dev == device and _may_link(state) for state in files.values())
        ]
        return CacheFacts(
            folders=list(self._places), sizes=list(self._by_size), linkable=linkable, crowded=self.crowded
        )

    def shares(self, path: Path) -> bool:
        """Tell whether a file is one of the owner's under another name."""
        state = path.stat()
        others = self._by_size.get(state.st_size, {}).values() if state.st_nlink > 1 else ()
        return any(os.path.samestat(state, other) for other in others)

    def find(self, name: str, entry: Json) -> Path | None:
        """Return a file with the entry's hash. The likeliest is read first, and none twice."""
        is_blob = "blob" in entry
        wanted = entry["blob"] if is_blob else entry.get("sha256", "")
        same_size = self._by_size.get(entry["size"], {}) if wanted else {}
        for path in sorted(same_size, key=lambda path: (path.name != wanted, path.name != Path(name).name)):
            if _HASH.fullmatch(path.name) and len(path.name) == len(wanted) and path.name != wanted:
                continue
            with contextlib.suppress(OSError):
                if (path, is_blob) not in self._hashes:
                    self._hashes[path, is_blob] = artifact.hashes(path, is_blob)
                if wanted in self._hashes[path, is_blob]:
                    return path
            if path.name == wanted and path not in self.corrupt:
                self.corrupt.append(path)
                self._log(f"{path} does not match its checksum, and is not used")
        return None
