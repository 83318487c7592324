"""Read which version of gb10.cluster set this node up. It is stored in gb10-node, which every version replaces."""

import zipfile

from ..schema import paths

_UNLABELLED_VERSION = "0.1.0"


def read() -> str | None:
    """Return the version, or None if the program is missing or damaged."""
    try:
        with zipfile.ZipFile(paths.RUNTIME) as program:
            return program.comment.decode() or _UNLABELLED_VERSION
    except (OSError, ValueError, zipfile.BadZipFile):
        return None
