"""Ask a node's kernel how much of a file is in the page cache. The nodes' image has no fincore."""

from __future__ import annotations

from .owner import Owner

_COUNT = """
import ctypes, mmap, sys
with open(sys.argv[1], "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
pages = ctypes.create_string_buffer(-(-len(mapped) // mmap.PAGESIZE))
if ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(mapped)), ctypes.c_size_t(len(mapped)), pages):
    sys.exit("mincore failed")
print(sum(page & 1 for page in pages.raw))
"""


def cached_pages(owner: Owner, node: str, path: str) -> int:
    """Count the file's cached pages without reading any."""
    return int(owner.lab.exec(node, "python3", "-c", _COUNT, path).stdout)
