"""Read one log in constant memory, and keep its first errors.

Judging a line is slow, so few are judged. A line's shape is its text without case, digits and hexadecimal letters.
Only the shapes that hold a keyword matter, and a block usually has few. A shape that was judged often is not judged
again.
"""

from __future__ import annotations

import functools
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from . import catalogue, judging, lines, reading
from .catalogue import Sign
from .judging import REACH, Window
from .stamps import Stamp

_MAX_REPEATS = 40  # the most judgements of one shape
_KEPT = 50  # the most events kept of one kind, or of one signature
_SHAPES = 50_000
_BUDGETS = {"telling": 50_000, "suspect": 3000}  # the most judgements per keyword that is not a sign's text
_SAMPLE = 256  # lines sampled from a block
_ALIKE = 2  # from this many lines per shape, searching the shapes is quicker than searching the lines
_SHORT_LINE = 4000  # bytes of a line up to which a regex search is cheap
_CONTEXT_BYTES = 2**18
_VARYING = b"0123456789abcdefABCDEF"
_LOWER = bytes(range(256)).lower()
_FRAME = b'", line '
_RAISED = re.compile(rb"(?:^|[\s\])>:\"])" + judging.RAISED.encode() + rb'|[A-Z]\w*(?:\\n)?"')  # the last, in JSON
_GRACE = 40  # lines after a sign of life in which an earlier error may still take the server down


@dataclass
class Event:
    source: str
    line: int
    stamp: Stamp | None
    kind: str
    signature: str | None
    text: str
    speaker: str
    leads_on: bool  # Python chained another exception to it
    opens: bool  # the line begins an error's text, and does not continue one
    life: int | None = None  # the next line that shows the server at work
    survived: bool = False


@dataclass
class Scan:
    name: str
    events: list[Event] = field(default_factory=list)


def _shape(text: bytes) -> bytes:
    return text.translate(_LOWER, _VARYING)


def _may_fit(sign: Sign, raw: bytes) -> bool:
    if not sign.also or len(raw) > _SHORT_LINE:
        return True
    return sign.has_needle(raw.lower()) and bool(sign.also.search(raw.decode(errors="replace")))


def _alike(raw: list[bytes]) -> bool:
    """Tell whether many lines share a shape. A sample is enough, since only the speed depends on the answer."""
    sample = raw[:: len(raw) // _SAMPLE + 1]
    return len(set(map(_shape, sample))) * _ALIKE <= len(sample)


def _four_byte_groups(text: bytes) -> array[int]:
    """Read each four bytes as one number."""
    return array("I", text[: len(text) & ~3])


@functools.cache
def _alignments(word: bytes) -> list[frozenset[int]]:
    """Return a word's 4-byte groups, a set per offset (empty if too short). A text with the word has one whole set."""
    return [frozenset(_four_byte_groups(word[skipped:])) for skipped in range(4)]


def _sifted(words: Collection[bytes], text: bytes) -> list[bytes]:
    """Return the words that the text may hold, in one pass. A plain search would take one pass for each word."""
    has = functools.cache(text.__contains__)  # a single byte is found far more quickly than a word
    words = [word for word in words if all(map(has, word))]
    wanted = frozenset().union(*(fours for word in words for fours in _alignments(word)))
    found = wanted.intersection(_four_byte_groups(text)) if wanted else wanted
    return [word for word in words if any(map(found.issuperset, _alignments(word)))]


def _context(raw: list[bytes]) -> int:
    """Return how many of the last lines to keep for the next block."""
    size = 0
    for count, line in enumerate(reversed(raw[-REACH:])):
        size += len(line)
        if size > _CONTEXT_BYTES:
            return count
    return min(REACH, len(raw))


def _windows(blocks: Iterable[bytes]) -> Iterator[tuple[Window, int, int]]:
    """Yield overlapping windows of lines, each with the range of lines to judge in it."""
    raw: list[bytes] = []
    start = 0
    for block in blocks:
        raw = raw + block.split(b"\n")[:-1]
        end = max(start, len(raw) - _context(raw))
        yield Window(raw), start, end
        start = _context(raw[:end])
        raw = raw[end - start :]
    yield Window(raw), start, len(raw)


class _Scanner:
    def __init__(self, name: str) -> None:
        self.result = Scan(name)
        self._judged: Counter[int] = Counter()
        self._kept: Counter[tuple[str, str | None]] = Counter()
        self._spent: Counter[bytes] = Counter()
        self._lines = 0
        self._last_stamp: Stamp | None = None
        self._awaiting_life: list[Event] = []

    def _keywords(self) -> dict[bytes, list[Sign]]:
        """Return the words still worth a judgement, each with the signs that have it as their text."""
        enough = {signature for (_, signature), count in self._kept.items() if signature and count >= _KEPT}
        words: dict[bytes, list[Sign]] = {}
        for sign in catalogue.signs():
            if sign.signature not in enough:
                words.setdefault(sign.text.encode(), []).append(sign)
        if self._kept["exception", None] < _KEPT:
            for group, budget in _BUDGETS.items():
                words |= {word: [] for word in map(str.encode, catalogue.words(group)) if self._spent[word] < budget}
        return words

    def _count_and_allow(self, shape: bytes) -> bool:
        key = hash(shape)
        if key in self._judged or len(self._judged) < _SHAPES:
            self._judged[key] += 1
        return self._judged[key] <= _MAX_REPEATS

    def _candidates(self, raw: list[bytes], block: bytes) -> list[int]:
        keywords, lower, short = self._keywords(), block.lower(), max(map(len, raw)) <= _SHORT_LINE
        shapes: list[bytes] = []
        distinct: set[bytes] = set()
        if _alike(raw):
            shapes = _shape(block).split(b"\n")
            distinct = set(shapes)
            digest = b"\n".join(distinct)
            possible = [word for word in keywords if _shape(word) in digest]
        else:
            possible = _sifted(keywords, lower)
        chosen: set[int] = set()
        for word in possible:
            shaped, signs = _shape(word), keywords[word]
            if word not in lower or (signs and short and not any(sign.has_needle(lower) for sign in signs)):
                continue
            shapes = shapes or _shape(block).split(b"\n")
            distinct = distinct or set(shapes)
            # A sign may depend on a number, as in `failed with 110`, so for signs an often judged shape still counts.
            hot = {
                shape for shape in distinct if shaped in shape and (signs or self._judged[hash(shape)] < _MAX_REPEATS)
            }
            for index in (index for index, shape in enumerate(shapes if hot else []) if shape in hot):
                if index in chosen or word not in raw[index].lower():
                    continue
                if any(sign.then for sign in signs):  # only the last of consecutive matches can count
                    chosen.update([index] * (word not in b"".join(raw[index + 1 : index + 2]).lower()))
                    continue
                fitting = b"".join(sign.signature.encode() for sign in signs if _may_fit(sign, raw[index]))
                if (fitting or not signs) and self._count_and_allow(shapes[index] + fitting):
                    chosen.add(index)
                    self._spent[word] += 1
        return sorted(chosen)

    def _traceback_ends(self, window: Window, start: int, end: int) -> Iterator[int]:
        """Yield the lines that may end a traceback. Its exception need not have any of the keywords."""
        first = max(start - 12, 0)
        if self._kept["exception", None] >= _KEPT or _FRAME not in b"".join(window.raw[first:end]):
            return
        frames = [index for index in range(first, end) if _FRAME in window.raw[index]]
        after = {later for index in frames for later in range(max(index + 1, start), min(index + 13, end))}
        for index in sorted(after.difference(frames)):
            if _RAISED.search(window.raw[index][:_SHORT_LINE]) and self._count_and_allow(
                _shape(window.raw[index]) + b"end"
            ):
                yield index - start
        yield from (index - start for index in frames[-1:] if index >= start)

    def _note(self, window: Window, index: int, number: int) -> None:
        judged = judging.judge(window, index)
        if not judged:
            return
        kind, sign = judged
        signature = sign.signature if sign else None
        self._kept[kind, signature] += 1
        if self._kept[kind, signature] > _KEPT:
            return
        line = window[index]
        stamp = window.stamp(index) or self._last_stamp
        stamp = stamp or next(filter(None, (later.stamp for later in window.after(index))), None)
        text = lines.shown(line.message, sign.text if sign else "")
        opens = bool(catalogue.wording("exception").search(text)) or judging.ends_traceback(window, index)
        if source := judging.failed_source(window, index):
            text = f"{text}, from: {lines.shown(source)}"
        chained = judging.leads_on(window, index)
        event = Event(self.result.name, number, stamp, kind, signature, text, line.speaker, chained, opens)
        self.result.events.append(event)
        self._awaiting_life.append(event)

    def read(self, window: Window, start: int, end: int) -> None:
        raw = window.raw[start:end]
        block = b"\n".join(raw)
        numbers: range | list[int] = range(self._lines + 1, self._lines + len(raw) + 1)
        if reading.CONTINUED in block:
            count = self._lines
            numbers = [count := count + (not line.startswith(reading.CONTINUED)) for line in raw]
        for index in sorted({*self._candidates(raw, block), *self._traceback_ends(window, start, end)}):
            self._note(window, start + index, numbers[index])
        if self._awaiting_life and (
            words := [word for word in map(str.encode, catalogue.words("life")) if word in block]
        ):
            for number, line in zip(numbers, raw, strict=True):
                if self._awaiting_life and number > self._awaiting_life[0].line and any(word in line for word in words):
                    while self._awaiting_life and self._awaiting_life[0].line < number:
                        self._awaiting_life.pop(0).life = number
        self._lines = numbers[-1]
        self._last_stamp = next(filter(None, (line.stamp for line in window.before(end, 20))), self._last_stamp)

    def finish(self) -> Scan:
        """Mark the errors after which the server worked on and nothing died, and return the scan."""
        events = self.result.events
        fatal = [event.line for event in events if event.kind in ("consequence", "death", "follower")]
        last_cause = max((event.line for event in events if event.kind in ("fault", "exception")), default=0)
        for event in events:
            if event.life is not None:
                until = event.life if event.kind == "error" or last_cause > event.life else event.life + _GRACE
                event.survived = not any(event.line <= line <= until for line in fatal)
        return self.result


def scan_blocks(name: str, blocks: Iterable[bytes]) -> Scan:
    """Read one log, as `reading.blocks` gives it."""
    scanner = _Scanner(name)
    step = 256  # small at first, so that a flood of errors soon exhausts its keywords' budgets
    for window, start, end in _windows(blocks):
        while start < end:
            scanner.read(window, start, min(start + step, end))
            start, step = start + step, min(2 * step, 2**16)
    return scanner.finish()
