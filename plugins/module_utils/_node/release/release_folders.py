"""Which folder holds a release."""

from pathlib import Path

from ..schema import paths
from ..transfer import artifact


def replacement(folder: Path) -> Path:
    """Where a release is built. If the one of that name is in use, the new one waits here for the next switch."""
    return folder.with_name(f".{folder.name}.new")


def staged(release_id: str) -> Path:
    """Return the folder that the next switch would run."""
    folder = paths.RELEASES / release_id
    return replacement(folder) if artifact.receipt(replacement(folder)) else folder
