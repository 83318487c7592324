"""Read the processor, the needed libraries and the GPU code section of an ELF file."""

import struct
from typing import NamedTuple

from .binary import Binary, Span, Unreadable

MAGIC = b"\x7fELF"
MACHINES = {3: "i386", 21: "ppc64", 22: "s390x", 40: "arm", 62: "x86_64", 183: "aarch64", 190: "cuda", 243: "riscv"}
MAX_TABLE = 4 << 20
MAX_NEEDED = 1024
MAX_NAME = 4096
_HEADER = struct.Struct("<18xH20xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_DYNAMIC, _NO_BITS = 6, 8


class Elf(NamedTuple):
    machine: str
    needs: tuple[str, ...] = ()
    fatbins: Span | None = None


class _Section(NamedTuple):
    name: int
    kind: int
    span: Span
    link: int


def parse(binary: Binary) -> Elf:
    header = binary.read(0, _HEADER.size, "ELF header")
    if header[:4] != MAGIC or header[4] not in (1, 2) or header[5] not in (1, 2):
        raise Unreadable("it has no ELF header")
    number = int.from_bytes(header[18:20], "little" if header[5] == 1 else "big")
    machine = MACHINES.get(number, f"processor {number}")
    if header[4:6] != b"\x02\x01":  # CUDA runs only on 64-bit little-endian processors
        return Elf(f"{machine} ({'32-bit' if header[4] == 1 else 'big-endian'})")

    _, table, entry_size, count, names_index = _HEADER.unpack(header)
    if entry_size != _SECTION.size or not 0 < names_index < count:
        raise Unreadable("its section table is missing or damaged")
    rows = _SECTION.iter_unpack(binary.read(table, count * entry_size, "section table"))
    sections = [_Section(name, kind, Span(start, size), link) for name, kind, start, size, link in rows]
    names = _table(binary, sections[names_index].span, "table of section names")
    if b".shstrtab\0" not in names and b".strtab\0" not in names:
        raise Unreadable("its section names are damaged")

    stored = [section for section in sections if section.kind != _NO_BITS]
    for section in stored:
        binary.require(*section.span, "last section")
    fatbins = next((section.span for section in stored if names.startswith(b".nv_fatbin\0", section.name)), None)
    dynamic = next((section for section in stored if section.kind == _DYNAMIC), None)
    return Elf(machine, _needs(binary, dynamic, sections) if dynamic else (), fatbins)


def _table(binary: Binary, span: Span, what: str) -> bytes:
    if span.size > MAX_TABLE:
        raise Unreadable(f"its {what} claims {span.size} bytes")
    return binary.read(*span, what)


def _needs(binary: Binary, dynamic: _Section, sections: list[_Section]) -> tuple[str, ...]:
    if dynamic.link >= len(sections) or dynamic.span.size % 16:
        raise Unreadable("its dynamic section is damaged")
    strings = sections[dynamic.link].span
    needs: list[str] = []
    for tag, value in struct.iter_unpack("<QQ", _table(binary, dynamic.span, "dynamic section")):
        if tag == 0:
            break
        if tag != 1:  # DT_NEEDED
            continue
        if value >= strings.size or len(needs) == MAX_NEEDED:
            raise Unreadable("its list of needed libraries is damaged")
        text = binary.read(strings.start + value, min(MAX_NAME, strings.size - value), "string table")
        needs.append(text.partition(b"\0")[0].decode(errors="replace"))
    return tuple(needs)
