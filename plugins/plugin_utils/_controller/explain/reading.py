"""Turn a log's bytes, however they were saved, into blocks of whole UTF-8 lines of a bounded size."""

import codecs
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator

CONTINUED = b"\x01"  # starts a line that we broke off, at a bare CR or for its length, and that has no number
_BLOCK = 2**20
_OVERLAP = 1024
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_SPELLED_COLOUR = {  # as JSON, rsyslog and `cat -v` write it
    escape: re.compile(re.escape(escape) + rb"[0-9;]*[mK]") for escape in (rb"\u001b[", b"#033[", b"^[[")
}
_BYTE_ARRAY = re.compile(rb'"MESSAGE" ?: ?\[([0-9, ]+)\]')


class Unreadable(ValueError):
    """The bytes are not a readable log."""


def _fixed_size_pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield pieces of one size, so that no result depends on how the bytes arrived."""
    held = bytearray()
    for chunk in chunks:
        for start in range(0, len(chunk), _BLOCK):
            held += chunk[start : start + _BLOCK]
            if len(held) >= _BLOCK:
                yield bytes(held[:_BLOCK])
                del held[:_BLOCK]
    yield bytes(held)


def _gunzip(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress gzip data. A truncated file yields what it has."""
    stream = zlib.decompressobj(31)
    for piece in pieces:
        while piece:
            if stream.eof:
                if not b"\x1f\x8b".startswith(piece[:2]):
                    return
                stream = zlib.decompressobj(31)
            try:
                yield stream.decompress(piece, _BLOCK)
            except zlib.error as error:
                raise Unreadable(f"its gzip data is damaged ({error})") from None
            piece = stream.unused_data if stream.eof else stream.unconsumed_tail
    yield stream.flush()


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in start[:64]:
        return "utf-16"
    even, odd = start[0:256:2], start[1:256:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) * 0.8 and 0 not in low:
            return encoding
    return None


def _plain(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pieces = _fixed_size_pieces(chunks)
    first = next(pieces)
    if first.startswith(b"\x1f\x8b\x08"):
        pieces = _fixed_size_pieces(_gunzip(itertools.chain([first], pieces)))
        first = next(pieces)
    if first.startswith((b"PK\x03\x04", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd")) or re.match(rb"BZh\d1AY&SY", first):
        raise Unreadable("it is packed, and not with gzip; unpack it first")
    if first.startswith(b"LPKSHHRH"):
        raise Unreadable("it is a binary journal; pipe `journalctl -o short-iso --file FILE` in")
    pieces = itertools.chain([first], pieces)
    if encoding := _wide_encoding(first):
        return (text.encode() for text in codecs.iterdecode(pieces, encoding, "replace"))
    return pieces


def _decode_byte_array(found: re.Match[bytes]) -> bytes:
    """Turn a message back into text: `journalctl -o json` writes one with a colour code as a list of numbers."""
    message = bytes(int(number) % 256 for number in re.findall(rb"\d{1,3}", found[1]))
    return b'"MESSAGE":' + json.dumps(message.decode(errors="replace")).encode()


def _tidy(block: bytes) -> bytes:
    block = block.translate(None, b"\0" + CONTINUED)
    if b"\xef" in block:
        block = block.replace(codecs.BOM_UTF8, b"")
    if b"\xc2" in block:
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if b"{" in block:
        block = _BYTE_ARRAY.sub(_decode_byte_array, block)
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    for escape, colour in _SPELLED_COLOUR.items():
        if escape[:1] in block:
            block = colour.sub(b"", block)
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n" + CONTINUED)
    return block


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a log as blocks of whole lines, each block ending with a line feed."""
    held, lead = b"", b""
    for piece in _plain(chunks):
        held += piece
        if end := held.rfind(b"\n") + 1:
            yield lead + _tidy(held[:end])
            held, lead = held[end:], b""
        elif len(held) > _BLOCK:  # the overlap keeps a sign's text whole if it crosses the cut
            yield lead + _tidy(held) + b"\n"
            held, lead = held[-_OVERLAP:], CONTINUED
    if held:
        yield lead + _tidy(held + b"\n")
