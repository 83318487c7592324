"""Scan a log that may have been pasted, rejoining long lines that a terminal or a mail program has wrapped."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from . import judging, lines, reading
from .scanning import Scan, scan_blocks
from .verdict import conclude

_LARGEST = 2**18  # bytes; nobody pastes more
_WIDTHS = range(40, 251)
_MESSAGE_START = re.compile(rf'Traceback \(|File "|During handling|The above exception|{judging.RAISED}')
_PLACE = re.compile(r"\S+:\d+:(\d+:?)? ")  # as NCCL, a compiler and Python's warnings begin a line


def _rows(block: bytes) -> list[str]:
    """Return the lines without their common margin. A lone carriage return stays inside its line."""
    rows = block.replace(b"\n" + reading.CONTINUED, b"\r").decode(errors="replace").split("\n")[:-1]
    rows = rows[0].split("\r") if len(rows) == 1 else rows
    width = min((len(row) - len(text) for row in rows if (text := row.lstrip("> \t"))), default=0)
    return [row[width:] for row in rows]


def _continues(record: str, following: str, is_exact: bool) -> bool:
    """Tell whether a line continues the previous one, which reaches the right edge."""
    before, after = (lines.parse(text.rpartition("\r")[2].encode()) for text in (record, following))
    if (before.prefix and not before.message) or record.endswith("symbol:"):
        return True
    if _PLACE.match(following) or after.prefix.rstrip().endswith(("]", ")", ":")) or (after.prefix and not is_exact):
        return False
    if before.prefix:  # after a full stop, a line may be another program's error, and must not pass for information
        return not (before.level == "info" and re.search(r" [a-z]+\.$", record) and following[:1].strip())
    return (
        bool(after.message) and not _MESSAGE_START.match(after.message) and (is_exact or after.indent <= before.indent)
    )


def _first_word(row: str) -> str:
    return re.split(r"\s|(?<=\w\w-)(?=\w)", row.lstrip(), maxsplit=1)[0]


def _rejoined(rows: Sequence[str], at_words: bool) -> tuple[list[str], int]:
    """Undo wrapping at words or at any character. Return the lines, numbered as before, and the count of joins."""
    width, joined, first, count = max(map(len, rows)), list(rows), 0, 0
    pairs = list(itertools.pairwise(rows))
    full = [len(row) + 1 + len(_first_word(after)) > width if at_words else len(row) == width for row, after in pairs]
    beginnings = Counter(_first_word(after) for is_full, (_, after) in zip(full, pairs, strict=True) if not is_full)
    for index, (row, following) in enumerate(pairs, 1):
        word = _first_word(following)
        # A word with which several lines begin is a prefix that we do not know.
        if full[index - 1] and word and beginnings[word] < 3 and _continues(joined[first], following, not at_words):
            is_broken = row.endswith("-") or (len(row) == width and len(row.rpartition(" ")[2] + word) > width)
            joined[first] += " " + following.lstrip() if at_words and not is_broken else following
            joined[index], count = "", count + 1
        else:
            first = index
    return joined, count


def _scanned(name: str, rows: Iterable[str]) -> Scan:
    text = "".join(f"{row}\n" for row in rows).encode()
    return scan_blocks(name, [text.replace(b"\r", b"\n" + reading.CONTINUED)])


def _rank(found: Scan) -> tuple[bool, bool, bool]:
    """Return a sort key: whether the scan has a known fault, an exception, and any error."""
    verdict = conclude([found])
    return verdict["known"], any(event.kind == "exception" for event in found.events), verdict["status"] != "clean"


def _pasted(name: str, rows: Sequence[str]) -> Scan:
    """Scan pasted lines. Rejoin them if many look wrapped, or if rejoining reveals a fault that was hidden."""
    if max(map(len, rows)) not in _WIDTHS:
        return _scanned(name, rows)
    exact, at_words = _rejoined(rows, False), _rejoined(rows, True)
    readings = (exact, at_words) if exact[1] > 0.7 * at_words[1] else (at_words, exact)
    scans = [_scanned(name, joined) for joined, count in readings if count]
    is_wrapped = readings[0][1] >= max(3, len(rows) / 20)
    if is_wrapped and not _rank(scans[0])[2]:
        return scans[0]
    if known := [each for each in scans if _rank(each)[0]]:
        return known[0]
    return scans[0] if is_wrapped else max([_scanned(name, rows), *scans], key=_rank)


def scan(name: str, chunks: Iterable[bytes]) -> Scan:
    """Read one log. Raises `Unreadable` for a damaged gzip stream, another archive or a binary journal."""
    blocks = reading.blocks(chunks)
    first = list(itertools.islice(blocks, 3))  # a last line without a line feed is a block of its own
    if 0 < len(whole := b"".join(first)) <= _LARGEST and len(first) < 3:
        return _pasted(name, _rows(whole))
    return scan_blocks(name, itertools.chain(first, blocks))
