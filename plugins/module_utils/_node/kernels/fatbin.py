"""Read the headers in a `.nv_fatbin` section. A fatbin holds one source file's kernels, once for each target."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .binary import Binary, Span, Unreadable
from .rules import CUBIN, LTO, PTX, Target

MAGIC = 0xBA55ED50
MAX_ENTRIES = 500_000  # in a library
MAX_FATBIN_ENTRIES = 16_384
MAX_PADDING = 16 << 20  # in a library
_CONTAINER = struct.Struct("<I2xHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_KINDS = {1: PTX, 2: CUBIN, 8: LTO}
_ARCH_ONLY, _FAMILY, _LZ4, _ZSTD = 0x100000, 0x200000, 0x2000, 0x8000


class Entry(NamedTuple):
    target: Target
    start: int
    size: int
    compression: str


def fatbins(binary: Binary, section: Span) -> Iterator[list[Entry]]:
    """Yield the entries of each fatbin, without reading a payload."""
    position, end = section.start, section.end
    padding = headers = 0
    while position < end:
        head = binary.read(position, min(64, end - position), "GPU code")
        if zeros := len(head) - len(head.lstrip(b"\0")):
            position += zeros
            padding += zeros
            if padding > MAX_PADDING:
                raise Unreadable("much of its GPU code is blank")
            continue
        magic, header_size, size = _CONTAINER.unpack_from(head.ljust(_CONTAINER.size, b"\0"))
        if magic != MAGIC or header_size < _CONTAINER.size or position + header_size + size > end:
            raise Unreadable(f"the fatbin at byte {position} is damaged")
        entries = _entries(binary, position + header_size, position + header_size + size)
        headers += 1 + len(entries)
        if headers > MAX_ENTRIES:
            raise Unreadable(f"it has more than {MAX_ENTRIES} fatbin entries")
        if entries:
            yield entries
        position += header_size + size


def _entries(binary: Binary, position: int, end: int) -> list[Entry]:
    entries: list[Entry] = []
    for _ in range(MAX_FATBIN_ENTRIES):
        if position == end:
            return entries
        header = binary.read(position, _ENTRY.size, "GPU code")
        kind, header_size, size, packed, minor, major, arch, flags, _ = _ENTRY.unpack(header)
        start = position + header_size
        if header_size < _ENTRY.size or start + size > end or packed > size:
            raise Unreadable(f"the fatbin entry at byte {position} is damaged")
        if kind in _KINDS:  # NVIDIA's own libraries hold further kinds
            target = _target(kind, arch, flags & (_ARCH_ONLY | _FAMILY), major, minor)
            compression = "zstd" if flags & _ZSTD else "lz4" if flags & _LZ4 else ""
            entries.append(Entry(target, start, packed if compression else size, compression))
        position = start + size
    raise Unreadable(f"a fatbin has {MAX_FATBIN_ENTRIES} entries or more")


@lru_cache(maxsize=512)
def _target(kind: int, arch: int, flags: int, major: int, minor: int) -> Target:
    suffix = "a" if flags & _ARCH_ONLY else "f" if flags & _FAMILY else ""
    return Target(_KINDS[kind], arch, suffix, (major, minor) if _KINDS[kind] == PTX else (0, 0))
