"""Cut a log down to a bounded size, keeping how each start began, how it ended, and what went wrong in between."""

import collections
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from .journal import Entry

READY = re.compile(r"Application startup complete")
TOKENS = re.compile(r"Avg generation throughput: (?!0\.0 )\d")
_TROUBLE = re.compile(r"error|exception|traceback|fail|fatal|warn|kill|timeout|timed out|xid|cable|link down", re.I)
_HEAD, _TAIL, _MIDDLE, _CONTEXT = 400, 400, 400, 40
_FIRST_RUNS, _LAST_RUNS = 3, 6


class _Run:
    """One start of a unit."""

    def __init__(self) -> None:
        self.head: list[tuple[int, Entry]] = []
        self.tail: collections.deque[tuple[int, Entry]] = collections.deque(maxlen=_TAIL)
        self.middle: list[tuple[int, Entry]] = []
        self.marks: dict[str, tuple[int, Entry]] = {}
        self.seen: set[str] = set()
        self.count = self.context = 0

    def add(self, entry: Entry) -> None:
        item, text = (self.count, entry), entry["text"]
        self.count += 1
        if entry["event"] or READY.search(text):
            self.marks[entry["event"] or "ready"] = item
        elif TOKENS.search(text):  # the server survived the earlier errors, so make room for later ones
            self.marks["tokens"], self.middle, self.seen = item, self.middle[-_MIDDLE // 4 :], set()
        if len(self.head) < _HEAD:
            self.head.append(item)
            return
        self.tail.append(item)
        if len(self.middle) < _MIDDLE:
            if _TROUBLE.search(text) and (shape := re.sub(r"\d+", "", text[:200])) not in self.seen:
                self.seen.add(shape)
                self.context = _CONTEXT if "Traceback" in text else max(self.context, 1)
            if self.context:
                self.middle.append(item)
                self.context -= 1

    def kept(self) -> list[Entry]:
        items = dict([*self.head, *self.middle, *self.marks.values(), *self.tail])
        return [items[number] for number in sorted(items)]


def of_journal(entries: Iterable[Entry]) -> tuple[list[Entry], int]:
    """Return what is kept of one unit's entries, and how many were left out.

    In a crash loop, keep the last start that became ready, the first starts after it, and the latest starts.
    """
    runs: dict[str, _Run] = {}
    name, total = "", 0
    for entry in entries:
        name, total = entry["run"] or name, total + 1
        if name not in runs:
            runs[name] = _Run()
            names = list(runs)
            good = max((at for at, each in enumerate(names) if "ready" in runs[each].marks), default=0)
            for dropped in set(names[:-_LAST_RUNS]) - set(names[good : good + 1 + _FIRST_RUNS]):
                del runs[dropped]
        runs[name].add(entry)
    kept = [entry for run in runs.values() for entry in run.kept()]
    return kept, total - len(kept)


def of_file(path: Path, size: int) -> str | None:
    """Return the first and last lines of a plain file. No line is cut, since half a secret would not be recognised."""
    if not stat.S_ISREG(path.lstat().st_mode):
        return None
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        whole = os.fstat(stream.fileno()).st_size
        if whole <= size:
            return stream.read(size).decode(errors="replace")
        head = stream.read(size // 2).rpartition(b"\n")[0]
        stream.seek(whole - size // 2)
        tail = stream.read(size // 2).partition(b"\n")[2]
    gap = f"\n[{whole - len(head) - len(tail)} bytes left out]\n".encode()
    return (head + gap + tail).decode(errors="replace")
