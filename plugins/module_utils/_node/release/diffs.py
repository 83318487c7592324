"""Split a unified diff into one part for each file. Mail headers, commit messages and statistics are skipped."""

import codecs
import re
from dataclasses import dataclass, field

from ..base.errors import NodeError

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_EXTENDED = re.compile(
    r"(index|(?:old|new|new file|deleted file) mode|(?:dis)?similarity index|(?:rename|copy) (?:from|to)) (.*)"
)
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) ")  # how `diff -N` marks the side that has no file


@dataclass
class Part:
    old: str | None  # None: the file is new
    new: str | None  # None: the file is deleted
    headers: dict[str, str] = field(default_factory=dict)  # git's extended headers
    hunks: list[str] = field(default_factory=list)
    binary: bool = False


def _unquoted(name: str) -> str:
    if not re.fullmatch(_QUOTED, name):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="surrogateescape")


def _header_path(line: str) -> str | None:
    name = _unquoted(line[4:].partition("\t")[0].rstrip())
    return None if name == "/dev/null" or _EPOCH.search(line) else name


def _git_names(text: str) -> tuple[str, str]:
    if found := re.fullmatch(rf"({_QUOTED}|\S+) ({_QUOTED}|\S+)", text):
        return _unquoted(found[1]), _unquoted(found[2])
    return text[: len(text) // 2], text[len(text) // 2 + 1 :]  # with spaces in it, the name is the same twice


def _read_hunk(lines: list[str], start: int, part: Part) -> int:
    """Add the hunk that begins at `start` to `part`, and return the index of the line after it."""
    counts = _HUNK.match(lines[start])
    damaged = NodeError(
        f"hunk {len(part.hunks) + 1} of {part.new or part.old} (line {start + 1}) does not have the lines that its "
        "header counts. Download or make the diff again."
    )
    if not counts:
        raise damaged
    old, new, at = int(counts[1] or 1), int(counts[2] or 1), start + 1
    while old > 0 or new > 0 or (lines[at : at + 1] and lines[at].startswith("\\")):
        sign = (lines[at] or " ")[0] if at < len(lines) else "?"  # editors trim an empty line's space
        if sign not in " +-\\":
            raise damaged
        old, new, at = old - (sign in " -"), new - (sign in " +"), at + 1
    if old or new or (at < len(lines) and re.match(r"\+|-(?!- ?$|-- )", lines[at])):
        raise damaged
    part.hunks.append("".join(f"{line or ' '}\n" for line in lines[start:at]))
    return at


def _git_header(lines: list[str], at: int) -> tuple[Part, int]:
    part = Part(*_git_names(lines[at].removeprefix("diff --git ")))
    at += 1
    while at < len(lines) and (found := _EXTENDED.fullmatch(lines[at])):
        part.headers[found[1]] = _unquoted(found[2])
        at += 1
    part.old = None if "new file mode" in part.headers else part.old
    part.new = None if "deleted file mode" in part.headers else part.new
    for verb in ("rename", "copy"):
        part.old, part.new = part.headers.get(f"{verb} from", part.old), part.headers.get(f"{verb} to", part.new)
    if at < len(lines) and lines[at].startswith(("GIT binary patch", "Binary files ")):
        part.binary, at = True, at + 1
    return part, at


def _has_file_headers(lines: list[str], at: int) -> bool:
    return [line[:4] for line in lines[at : at + 2]] == ["--- ", "+++ "]


def split(text: str) -> list[Part]:
    lines = [line.rstrip("\r") for line in text.lstrip("\ufeff").removesuffix("\n").split("\n")]
    parts, at = [], 0
    while at < len(lines):
        if lines[at].startswith("diff --git "):
            part, at = _git_header(lines, at)
            at += 2 * _has_file_headers(lines, at)
        elif _has_file_headers(lines, at):
            part, at = Part(_header_path(lines[at]), _header_path(lines[at + 1])), at + 2
        elif found := re.fullmatch(r"Binary files (.+) and (.+) differ", lines[at]):
            part, at = Part(found[1], found[2], binary=True), at + 1
        elif _HUNK.match(lines[at]):
            raise NodeError(f"the hunk at line {at + 1} belongs to no file. Download or make the diff again.")
        else:
            at += 1
            continue
        while at < len(lines) and lines[at].startswith("@@"):
            at = _read_hunk(lines, at, part)
        if not (part.old or part.new) or not (part.hunks or part.headers.keys() - {"index"} or part.binary):
            raise NodeError(f"the part for {part.new or part.old} has no hunk. Download or make the diff again.")
        parts.append(part)
    return parts
