"""The compiled fixtures, and edits that give what one compiler on one processor cannot."""

import struct
import zipfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
FATBIN = struct.pack("<I", 0xBA55ED50)


def patched(data, offset, form, *values):
    data = bytearray(data)
    struct.pack_into(form, data, offset, *values)
    return bytes(data)


def sample(name, machine="aarch64", cudart=13):
    data = (FIXTURES / f"{name}.elf").read_bytes().replace(b"libcudart.so.13", b"libcudart.so.%d" % cudart)
    return patched(data, 18, "<H", {"aarch64": 183, "x86_64": 62}[machine])


def with_isa(data, major, minor):
    entry = data.index(FATBIN) + 16
    while data[entry] != 1:
        entry += sum(struct.unpack_from("<IQ", data, entry + 4))
    return patched(data, entry + 24, "<HH", minor, major)


def venv(root, files):
    for name, data in files.items():
        path = root / "lib/python3.12/site-packages" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return root


def wheel(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return path
