"""Read an owner's YAML within limits. A few lines of aliases can stand for more values than memory holds."""

from __future__ import annotations

from dataclasses import dataclass

import yaml

MAX_BYTES = 2**20
MAX_DEPTH = 40
MAX_VALUES = 100_000
MAX_EXPANDED = 4 * 2**20
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Unreadable(ValueError):
    """A fault in a file. The message follows the file's name, and never quotes a line, which may hold a secret."""


class TooBig(Unreadable):
    """The text exceeds a limit on size or nesting."""


@dataclass
class _Extent:
    """The size of a value with its aliases written out."""

    values: int = 1
    characters: int = 0
    depth: int = 0

    def add(self, part: _Extent) -> None:
        self.values += part.values
        self.characters += part.characters
        self.depth = max(self.depth, part.depth + 1)


def _measure(text: str) -> None:
    """Raise TooBig at the first parser event that exceeds a limit, before any value is built."""
    whole = _Extent()
    anchored: dict[str | None, _Extent] = {}
    unfinished: list[tuple[str | None, _Extent]] = [(None, _Extent())]
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, part = unfinished.pop()
            anchored[anchor] = part
            unfinished[-1][1].add(part)
        if not isinstance(event, yaml.NodeEvent):
            continue
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unfinished):
                raise TooBig(f"has an alias in line {line} that stands for a value around it, and so never ends")
            part = anchored.get(event.anchor, _Extent())
        else:
            part = anchored[event.anchor] = _Extent(characters=len(getattr(event, "value", "")))
        whole.add(part)
        if len(unfinished) + part.depth > MAX_DEPTH:
            raise TooBig(f"is nested more than {MAX_DEPTH} levels deep in line {line}, which is the limit")
        if whole.values > MAX_VALUES or whole.characters > MAX_EXPANDED:
            raise TooBig(
                f"passes the limit of {MAX_VALUES:,} values or {MAX_EXPANDED >> 20} MiB in line {line}, counting each "
                "alias as what it stands for"
            )
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, part))
        else:
            unfinished[-1][1].add(part)


def compose(text: str) -> yaml.Node | None:
    """Return the document's YAML nodes, which keep their line numbers and original text. Raises Unreadable."""
    if len(text) > MAX_BYTES:
        raise TooBig(f"is larger than {MAX_BYTES >> 20} MiB, which is the limit")
    try:
        _measure(text)
        document: yaml.Node | None = yaml.compose(text, LOADER)
    except yaml.MarkedYAMLError as error:
        lines = text.split("\n")
        number = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
        if "\t" in lines[number - 1].removesuffix(lines[number - 1].lstrip()):
            raise Unreadable(f"is not valid YAML: it has a tab in line {number}. Indent with spaces") from None
        if lines[number - 1].startswith("```"):
            raise Unreadable(f"is not valid YAML: line {number} is a Markdown code fence. Delete it") from None
        begun = error.context_mark.line + 1 if error.context_mark else number
        context = f" ({error.context} from line {begun})" if begun != number else ""
        raise Unreadable(f"is not valid YAML in line {number}: {error.problem}{context}") from None
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        number = text.count("\n", 0, found.start() if found else 0) + 1
        raise Unreadable(f"is not valid YAML: line {number} has a control character, or is not UTF-8") from None
    return document
