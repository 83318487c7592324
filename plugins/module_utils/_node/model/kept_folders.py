"""Keep the owner's files from /var/lib/gb10/models while that path is our link to another store.

The folder is renamed to `models-kept`, and links in the store let the old paths work. It gets its name back when our
link is removed.
"""

import contextlib
import itertools
import os
from pathlib import Path

from ..base.folder_names import is_generated
from ..schema import paths

_HIDDEN = ".models-*"  # as version 0.1.0 named it


def first() -> Path:
    return paths.ARTIFACTS["models"].with_name("models-kept")


def hidden() -> list[Path]:
    return sorted(first().parent.glob(_HIDDEN))


def present() -> list[Path]:
    numbered = sorted(first().parent.glob(f"{first().name}-[0-9]*"))
    return [*filter(os.path.lexists, [first()]), *numbered, *hidden()]


def free_path() -> Path:
    names = (f"{first().name}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    return next(path for path in map(first().with_name, names) if not os.path.lexists(path))


def reveal() -> None:
    """Give each hidden folder a name that `ls` shows."""
    for folder in hidden():
        folder.rename(free_path())


def is_our_link(path: Path) -> bool:
    """Tell whether an entry of a store is one that `link_into` made."""
    if not path.is_symlink():
        return False
    target = path.readlink()
    return target.name == path.name and target.parent.match(f"{first()}*")


def link_into(store: Path) -> None:
    """Link each of the owner's entries into the store, unless its name is taken or could be a model's."""
    for entry in (entry for folder in present() if folder.is_dir() for entry in folder.iterdir()):
        if not is_generated(entry.name) and not is_our_link(entry):
            with contextlib.suppress(OSError):  # also, not every file system has links
                (store / entry.name).symlink_to(entry)


def unlink_from(store: Path) -> None:
    for path in filter(is_our_link, list(store.glob("*"))):
        path.unlink(missing_ok=True)


def remove_empty() -> None:
    for folder in present():
        with contextlib.suppress(OSError):
            folder.rmdir()
