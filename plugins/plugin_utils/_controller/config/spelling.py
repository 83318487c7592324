"""Keep values as the owner typed them. Without quotes, YAML reads 12.10 as 12.1, 022 as 18 and `off` as false."""

import ast
import contextlib
import datetime
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from . import bounded_yaml
from .bounded_yaml import Unreadable

RETYPED = (int, float, datetime.date)  # a boolean is an int
_DECIMAL = re.compile(r"[-+]?((0|[1-9][\d_]*)(\.[\d_]*)?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True, repr=False)
class Unquoted:
    """An unquoted value that prints differently from how it was typed, such as 12.10. Keeps both forms."""

    text: str
    value: Any

    def __repr__(self) -> str:
        return self.text

    @property
    def is_word(self) -> bool:
        return isinstance(self.value, bool)

    @property
    def is_decimal(self) -> bool:
        return bool(_DECIMAL.fullmatch(self.text))


class FloatWithoutText(float):
    """A number whose original text was not found: 3.1 may have been typed as 3.10."""


def spelled(text: str, value: Any) -> Any:
    """Return the value itself if printing it gives the text back, and otherwise an `Unquoted` with both."""
    return value if text.lower() == str(value).lower() else Unquoted(text, value)


def means(text: str, value: Any) -> bool:
    """Tell whether `text` parses to `value`, as YAML or as a Python literal (which is how INI values are read)."""
    for read in (ast.literal_eval, yaml.safe_load):
        with contextlib.suppress(ValueError, SyntaxError, yaml.YAMLError):
            if (found := read(text)) == value and isinstance(found, bool) == isinstance(value, bool):
                return True
    return False


class _Constructor(yaml.constructor.SafeConstructor):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Read each key as text."""
        if isinstance(node, yaml.MappingNode):  # `!!map` can be put on any node
            self.flatten_mapping(node)
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode):
                    key.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode) and "\0" in node.value:
            raise Unreadable(f"has a NUL character in line {line}, which no command or variable can hold")
        try:
            value = super().construct_object(node, deep)
        except Unreadable:
            raise
        except (ValueError, LookupError, AttributeError):  # such as the date 2026-13-01
            raise Unreadable(f"has a value in line {line} that YAML cannot convert. Put it in quotes") from None
        return spelled(node.value, value) if isinstance(value, RETYPED) else value


def load(text: str) -> Any:
    """Read YAML within the limits, with `Unquoted` for each value that it would retype. Raises Unreadable."""
    root = bounded_yaml.compose(text)
    try:
        return root and _Constructor().construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Unreadable(f"is not valid YAML{line}: {error.problem}") from None


def as_name(value: Any) -> str:
    """Return a name as it was typed. Raises ValueError where that text is lost."""
    if isinstance(value, Mapping | list):
        raise ValueError("has a list or a mapping where a name belongs")
    if value is None:
        raise ValueError("has a name that is empty, or that YAML reads as null. Put it in quotes")
    if isinstance(value, bool):
        raise ValueError("has a name such as ON or NO, which YAML reads as true or false. Put it in quotes")
    if isinstance(value, FloatWithoutText):
        raise ValueError(f"has a name that was read as the number {value}, and may have lost a digit. Put it in quotes")
    return str(value)


def as_names(value: Any) -> list[str]:
    """Return a list of names, or a single one, as typed. Raises ValueError."""
    return [as_name(each).strip() for each in (value if isinstance(value, list) else [] if value is None else [value])]


def by_name(given: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a mapping with its keys as typed. Raises ValueError."""
    return {as_name(key): value for key, value in given.items()}


def _ambiguous(path: str, given: Unquoted) -> ValueError:
    other = str(given.value).lower()
    return ValueError(
        f'has {path}: {given}, which YAML reads as {other}. Put it in quotes, "{given}", or write {other}'
    )


def as_json(value: Any, path: str) -> Any:
    """Prepare a value for JSON. An unquoted 0.70 becomes a number; 022 and `off` are refused as ambiguous."""
    if isinstance(value, dict):
        return {str(key): as_json(entry, f"{path}.{key}") for key, entry in value.items()}
    if isinstance(value, list):
        return [as_json(entry, path) for entry in value]
    if not isinstance(value, Unquoted):
        return value
    if isinstance(value.value, datetime.date):
        return value.text
    if not value.is_decimal:
        raise _ambiguous(path, value)
    return value.value


def as_text(value: Any, path: str, words: bool = True) -> Any:
    """Return a value that will be passed on as text. Without `words`, `yes` or `off` is refused as ambiguous."""
    if isinstance(value, list):
        return [as_text(entry, path, words) for entry in value]
    if not isinstance(value, Unquoted):
        return as_json(value, path)
    if value.is_word and not words:
        raise _ambiguous(path, value)
    return value.text
