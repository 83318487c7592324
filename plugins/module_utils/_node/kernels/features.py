"""Name the features that a fatbin serves, such as FP8 or MoE, from the symbols in its payload."""

import ctypes
import re
from functools import cache

from .binary import Binary
from .fatbin import Entry

MAX_PAYLOAD = 256 << 10  # symbols come first in a cubin, and early in PTX
_SYMBOL = re.compile(rb"(?:\.text\.|\.entry )([\w$]{1,2000})")
_WORDS = {
    "FP8": r"fp8|e4m3|e5m2",
    "FP4": r"fp4|e2m1",
    "MoE": r"moe|expert|groupproblemshape",
    "attention": r"attention|attn|flash_?fwd|fmha|mla_",
    "Marlin quantization": r"marlin",
}
_CUTLASS = r"cutlass|scaled_mm"
_FILE_WORDS = {"MoE": r"moe", "attention": r"attention|attn|flashmla|_fa\d"}


def of_file(name: str) -> set[str]:
    return _matching(_FILE_WORDS, name)


def of_symbols(symbols: str) -> set[str]:
    return _matching(_WORDS, symbols)


def is_cutlass_fp8(symbols: str) -> bool:
    return bool(re.search(_CUTLASS, symbols.lower())) and of_symbols(symbols) == {"FP8"}


def is_special(symbols: str) -> bool:
    """Tell whether only some quantized models call these kernels: CUTLASS's own, and those that feed them."""
    return not symbols or bool(re.search(f"{_CUTLASS}|{_WORDS['FP4']}|compute_problem_sizes", symbols.lower()))


def symbols_of(binary: Binary, entry: Entry) -> str:
    """Return the kernel names in a fatbin entry; empty if its payload cannot be unpacked."""
    data = binary.read(entry.start, min(entry.size, MAX_PAYLOAD), "GPU code")
    if entry.compression:
        data = _lz4(data) if entry.compression == "lz4" else _zstd(data)
    return b" ".join(_SYMBOL.findall(data)).decode()


def _matching(words: dict[str, str], text: str) -> set[str]:
    text = text.lower()
    return {word for word, pattern in words.items() if re.search(pattern, text)}


def _lz4(data: bytes) -> bytes:
    """Unpack the start of an LZ4 block."""
    out, source = bytearray(), iter(data)

    def length(value: int) -> int:
        more = 255 if value == 15 else 0
        while more == 255:
            more = next(source, 0)
            value += more
        return min(value, MAX_PAYLOAD)

    for token in source:
        out.extend(byte for _, byte in zip(range(length(token >> 4)), source, strict=False))
        distance = next(source, 0) | next(source, 0) << 8
        if not 0 < distance <= len(out) < MAX_PAYLOAD:
            break
        count, start = length(token & 15) + 4, len(out) - distance
        out += (out[start : start + min(count, distance)] * (count // distance + 1))[:count]
    return bytes(out)


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("position", ctypes.c_size_t))


@cache
def _libzstd() -> ctypes.CDLL | None:
    """Load the system's libzstd. Python has zstd only from 3.14; every Ubuntu has this library, since apt needs it."""
    for name in ("libzstd.so.1", "libzstd.1.dylib", "/opt/homebrew/lib/libzstd.1.dylib"):
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        library.ZSTD_createDStream.restype = ctypes.c_void_p
        return library
    return None


def _zstd(data: bytes) -> bytes:
    """Unpack the start of a zstd frame."""
    if not (library := _libzstd()) or not (stream := ctypes.c_void_p(library.ZSTD_createDStream())):
        return b""
    packed, plain = ctypes.create_string_buffer(data), ctypes.create_string_buffer(MAX_PAYLOAD)
    source, out = _Buffer(ctypes.addressof(packed), len(data), 0), _Buffer(ctypes.addressof(plain), MAX_PAYLOAD, 0)
    library.ZSTD_decompressStream(stream, ctypes.byref(out), ctypes.byref(source))
    library.ZSTD_freeDStream(stream)
    return plain.raw[: out.position]
