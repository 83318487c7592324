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
_NUMBER = re.compile(r"(?<![\w.:/+-])[-+]?\.?\d[\w.+-]{0,100}")


@dataclass(frozen=True)
class Origin:
    """Where a value was written. JSON gives no line, INI no column, and -e no file."""

    file: Path | None
    line: int | None
    column: int | None


def origin(value: Any) -> Origin | None:
    """Return the origin that Ansible recorded for a key or a value. A boolean has none."""
    from ansible._internal._datatag import _tags

    tag = _tags.Origin.get_tag(value)
    return Origin(Path(tag.path) if tag.path else None, tag.line_num, tag.col_num) if tag else None


@functools.cache
def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _texts(place: Origin, hosts_file: Path | None) -> Iterator[str]:
    """Yield the texts that a value may come from, from its line on if that is known."""
    texts = [inventory_files.text(place.file)] if place.file else inventory_files.extra_variables()[::-1]
    if hosts_file and hosts_file.suffix == ".toml" and not place.file:
        texts.append(inventory_files.text(hosts_file))
    for text in texts:
        yield "".join(_lines(text)[place.line - 1 : place.line + 9]) if place.line else text


def _spellings(key: Any, value: Any, hosts_file: Path | None) -> Iterator[str]:
    """Yield the texts that the value may have been typed as, likeliest first. List items and keys have no `key`."""
    after_key = rf"""(?<![\w-]){re.escape(str(key))}["']?\s*[:=]\s*(?:#.*\s+)*{_VALUE}"""
    own = origin(value)
    place = own or origin(key)
    if not place:
        return
    for rest in _texts(place, hosts_file):
        if place.column:
            if found := re.match(_VALUE if own else f"[\"']?{after_key}", rest[place.column - 1 :]):
                yield found[1].removesuffix(":")
        elif key is not None:
            yield from re.findall(after_key, rest)
        else:
            numbers = set(_NUMBER.findall(rest.partition("\n")[0] if place.line else rest))
            if len(same := [number for number in numbers if spelling.means(number, value)]) == 1:
                yield same[0]


def as_typed(key: Any, value: Any, hosts_file: Path | None) -> Any:
    """Return a plain value, with `Unquoted` for each part that prints differently from how it was typed."""
    if isinstance(value, Mapping):
        return {_key(name, hosts_file): as_typed(name, entry, hosts_file) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [as_typed(None, entry, hosts_file) for entry in value]
    plain = variables.plain(value)
    if isinstance(value, spelling.RETYPED):
        for text in _spellings(key, value, hosts_file):
            if spelling.means(text, value):
                typed = spelling.spelled(text, value if isinstance(plain, str) else plain)
                return typed if isinstance(typed, spelling.Unquoted) else plain
    return spelling.FloatWithoutText(plain) if isinstance(plain, float) else plain


def _key(name: Any, hosts_file: Path | None) -> Any:
    """Return a key as it was typed. Where that text is lost, the key stays a value that `spelling.as_name` refuses."""
    typed = as_typed(None, name, hosts_file)
    return typed if isinstance(typed, bool | spelling.FloatWithoutText | None) else str(typed)
