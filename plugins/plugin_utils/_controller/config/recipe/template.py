"""Fill `{name}` from a recipe's defaults."""

import difflib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..bounded_yaml import MAX_BYTES

_NAME = r"\{([A-Za-z_][\w.-]*)\}"
PLACEHOLDER = re.compile(_NAME)
_WITH_ESCAPES = re.compile(r"\{\{|\}\}|" + _NAME)
_MAX_DEPTH = 16


def as_text(value: Any) -> str:
    if not isinstance(value, bool | dict | list):
        return str(value)
    try:
        return json.dumps(value, separators=(",", ":"), default=str)
    except (TypeError, ValueError):
        raise ValueError("has a default that cannot be written as JSON") from None


@dataclass
class PlaceholderFiller:
    """Fills `{name}` placeholders, and records the names that were `used`, or were `missing` and left unfilled."""

    values: Mapping[str, Any]
    nested: bool  # in format 2, a default may name another
    used: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    _filled: dict[str, str] = field(default_factory=dict)

    def fill(self, text: str, escapes: bool = True, within: tuple[str, ...] = ()) -> str:
        """Fill in a text's `{names}`. `}}` is an escape only if the text has `{{`: plain JSON may end in `}}`."""
        size = len(text)

        def replacement(match: re.Match[str]) -> str:
            nonlocal size
            found = self.value(match[1], within) if match[1] else match[0][0]
            size += len(found)
            if size > MAX_BYTES:
                raise ValueError("grows beyond 1 MiB when its defaults are filled in")
            return found

        return (_WITH_ESCAPES if escapes and "{{" in text else PLACEHOLDER).sub(replacement, text)

    def value(self, name: str, within: tuple[str, ...] = ()) -> str:
        if self.values.get(name) is None:
            self.missing.add(name)
            return f"{{{name}}}"
        if name in within or len(within) > _MAX_DEPTH:
            raise ValueError(f"has defaults that name each other without end: {', '.join((*within, name))}")
        self.used.add(name)
        if name not in self._filled:
            text = as_text(self.values[name])
            self._filled[name] = self.fill(text, within=(*within, name)) if self.nested else text
        return self._filled[name]


def unknown_default(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(sorted(known))}."
    return f"has no default '{name}'. {hint} Any other vLLM option goes into spark_vllm_args"
