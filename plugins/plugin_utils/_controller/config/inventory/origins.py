"""Find where the owner wrote a value that Ansible has read, and how it is spelled there."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import spelling, variables
from . import inventory_files

_VALUE = r"""(?:[&!]\S+\s+)*["']?(\d{4}-\d+-\d+[ ]+\d[^\s,\]}]*|[^\s,\]}"']{1,100})"""  # after an anchor or a tag


@dataclass(frozen=True)
class Origin:
    """JSON keeps no line, INI no column, and what follows -e has no file."""

    file: Path | None
    line: int | None
    column: int | None


def origin(value: Any) -> Origin | None:
    """Return the place that Ansible noted on a key or a value. A boolean has none."""
    from ansible._internal._datatag import _tags

    tag = _tags.Origin.get_tag(value)
    return Origin(Path(tag.path) if tag.path else None, tag.line_num, tag.col_num) if tag else None


@functools.cache
def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _spellings(key: Any, value: Any, hosts_file: Path | None) -> Iterator[str]:
    """Yield the words that may be the value, the likeliest first."""
    after_key = rf"""(?<![\w-]){re.escape(str(key))}["']?\s*[:=]\s*(?:#.*\s+)*{_VALUE}"""
    own = origin(value)
    place = own or origin(key)
    if not place:
        return
    texts = [inventory_files.text(place.file)] if place.file else inventory_files.extra_variables()[::-1]
    if hosts_file and hosts_file.suffix == ".toml" and not place.file:
        texts.append(inventory_files.text(hosts_file))
    for text in texts:
        rest = "".join(_lines(text)[place.line - 1 : place.line + 9]) if place.line else text
        if not place.column:
            yield from re.findall(after_key, rest)
        elif found := re.match(_VALUE if own else f"[\"']?{after_key}", rest[place.column - 1 :]):
            yield found[1]


def as_typed(key: Any, value: Any, hosts_file: Path | None) -> Any:
    """Return a plain value, with `Unquoted` for each part that was typed otherwise than it prints."""
    if isinstance(value, Mapping):
        return {_key(name): as_typed(name, entry, hosts_file) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [as_typed(str(variables.plain(key)), entry, hosts_file) for entry in value]
    plain = variables.plain(value)
    if isinstance(value, spelling.RETYPED):
        for text in _spellings(key, value, hosts_file):
            if spelling.means(text, value):
                typed = spelling.spelled(text, value if isinstance(plain, str) else plain)
                return typed if isinstance(typed, spelling.Unquoted) else plain
    return plain


def _key(name: Any) -> Any:
    """Return a key as text. ON or NO has become a boolean, and stays one so that `variables` can refuse it."""
    return name if isinstance(name, bool) else str(variables.plain(name))
