"""The `spark_` variables. Each is declared once, in the argument spec of the role that it belongs to."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

COLLECTION = Path(__file__).resolve().parents[3]
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@functools.cache
def declared() -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for path in sorted(COLLECTION.glob("roles/*/meta/argument_specs.yml")):
        spec = yaml.load(path.read_text(encoding="utf-8"), _LOADER)["argument_specs"]["main"]
        for name, option in spec.get("options", {}).items():
            if name.startswith("spark_"):
                options[name] = {**option, "role": path.parents[1].name}
    return options


def plain(value: Any) -> Any:
    """A value without the wrappers that Ansible puts around inventory data."""
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, bool):
        return value
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    return "".join(str(value))


def _parsed(text: str) -> Any:
    """`-e name=value` and INI inventories deliver lists and mappings as text."""
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return text


def _typed(value: Any, option: Mapping[str, Any]) -> Any:
    kind = option.get("type", "str")
    if kind == "raw":  # text, in which a word that YAML has read as a boolean is welcome
        return ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()
    if kind == "str":
        if not isinstance(value, str):
            raise ValueError("must be text: put it in quotes, or YAML reads 0.30 as the number 0.3 and `no` as false")
        return value.strip()
    if kind == "int":
        if isinstance(value, bool) or not str(value).strip().isdecimal():
            raise ValueError("must be a whole number")
        return int(value)
    if kind == "bool":
        if str(value).strip().lower() not in _BOOLEANS:
            raise ValueError("must be true or false")
        return _BOOLEANS[str(value).strip().lower()]
    if kind == "list":
        if isinstance(value, str):
            value = _parsed(value) if value.lstrip().startswith("[") else _split(value)
        if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
            raise ValueError("must be a list of texts")
        return [entry.strip() for entry in value if entry.strip()]
    value = _parsed(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise ValueError("must be a mapping of `name: value`")
    return plain(value)


def _split(text: str) -> list[str]:
    """Split at commas, but not inside a requirement such as `name[a,b]>=1,<2`."""
    entries: list[str] = []
    for part in text.split(","):
        if entries and (part.strip().startswith(tuple("<>=!~")) or entries[-1].count("[") > entries[-1].count("]")):
            entries[-1] += f",{part}"
        else:
            entries.append(part)
    return entries


def convert(name: str, value: Any) -> Any:
    """A variable's value in its declared type, or its default. Raises ValueError with the owner's message."""
    option = declared()[name]
    if value is None or value == "":
        return plain(option.get("default"))
    try:
        typed = _typed(value, option)
        if "choices" in option:
            entries = typed if isinstance(typed, list) else [typed]
            if any(entry not in option["choices"] for entry in entries):
                raise ValueError(f"takes only {', '.join(option['choices'])}")
    except ValueError as error:
        found = "" if option.get("no_log") else f" is {value!r}, and"
        raise ValueError(f"{name}{found} {error}.") from None
    return typed
