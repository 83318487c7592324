"""Find files by their content in the owner's caches, and reuse them without changing the caches.

A file is cloned where the file system can do that. Otherwise weights are hard-linked, and the rest, which people edit,
is copied. The receipt records each link, so that an edit of the owner's file is detected.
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
_LINKED_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ALWAYS_READ = 10 * 2**20  # bytes. Up to here the Hub may keep a file in git, and then a cache names it by git's id.


def folders(given: Sequence[str] | None) -> list[str]:
    """Return those of the folders that this node has. `~` is the home of the user who logged in."""
    home = pwd.getpwuid(int(os.environ.get("SUDO_UID", os.getuid()))).pw_dir
    wanted = ("~/.cache/huggingface/hub", "/root/.cache/huggingface/hub") if given is None else given
    named = (home + place[1:] if place.startswith("~") else place for place in wanted)
    return list(dict.fromkeys(filter(os.path.isdir, named)))


def _walk(folder: str) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def xet_hash_of(path: Path) -> str | None:
    """Return the Xet hash of a file in `blobs/<first two digits>/`, which all models of a Hugging Face cache share."""
    return path.name if HASH.fullmatch(path.name) and path.parts[-3:-1] == ("blobs", path.name[:2]) else None


def _is_named_by_sha256(path: Path) -> bool:
    """Tell whether a large file is a model's blob in a Hugging Face cache, and not named by its Xet hash."""
    is_blob = path.match("models--*/blobs/*") and len(path.name) == 64 and HASH.fullmatch(path.name)
    return bool(is_blob) and path.name != xet_hash_of(path.resolve())


def _may_link(state: os.stat_result) -> bool:
    """Tell whether the service could read a file, and not write it."""
    return state.st_mode & (stat.S_IROTH | stat.S_IWOTH) == stat.S_IROTH


def is_linked_kind(name: str) -> bool:
    return name.endswith(_LINKED_SUFFIXES)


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
        self._hashes: dict[tuple[Path, bool], tuple[str, ...]] = {}
        self._links: dict[Path, list[Path]] = defaultdict(list)  # all the paths that lead to each file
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
                        found[state.st_size][stored := path.resolve()] = state
                        self._links[stored].append(path)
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
        """Tell whether a file is a hard link to one of the owner's files."""
        state = path.stat()
        others = self._by_size.get(state.st_size, {}).values() if state.st_nlink > 1 else ()
        return any(os.path.samestat(state, other) for other in others)

    def find(self, name: str, entry: Json) -> Path | None:
        """Return a file with the entry's hash. The likeliest is read first, and none twice.

        If the entry has only a Xet hash, the content cannot be checked, so the file with that name is returned.
        """
        wanted, xet, is_blob = entry.get("blob", entry.get("sha256")), entry.get("xet"), "blob" in entry
        links = {path: [path, *self._links[path]] for path in self._by_size.get(entry["size"], ())}
        named = {path: link for path in links for link in links[path] if link.name in (wanted, xet)}
        if not wanted:
            return next(iter(named), None)
        for path in sorted(links, key=lambda path: (path not in named, path.name != Path(name).name)):
            if path not in named and entry["size"] > _ALWAYS_READ and any(map(_is_named_by_sha256, links[path])):
                continue  # fine-tunes of one model have shards of the same sizes
            with contextlib.suppress(OSError):
                if (path, is_blob) not in self._hashes:
                    self._hashes[path, is_blob] = artifact.hashes(path, is_blob)
                if wanted in self._hashes[path, is_blob]:
                    return path
            if path in named and named[path] not in self.corrupt:
                self.corrupt.append(named[path])
                self._log(f"{named[path]} does not match its checksum, and is not used")
        return None
