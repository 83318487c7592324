"""Drop files from the page cache, which shares a Spark's memory with the GPU and can make a load fail when full."""

import contextlib
import os
from pathlib import Path


def drop(folder: Path) -> None:
    """Drop the cached pages of all files under `folder`. It needs only the right to read them."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # a download may be renaming it
                descriptor = os.open(Path(parent, name), os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                finally:
                    os.close(descriptor)
