"""Find the folder that holds a release."""

from pathlib import Path

from ..schema import paths
from ..transfer import artifact


def replacement(folder: Path) -> Path:
    """Return the folder to build a release in. If that release is in use, the build waits there for the next switch."""
    return folder.with_name(f".{folder.name}.new")


def staged(release_id: str) -> Path:
    """Return the folder that the next switch would run."""
    folder = paths.RELEASES / release_id
    return replacement(folder) if artifact.receipt(replacement(folder)) else folder
