"""Convert `spark_` variables to their types. Each is declared once, in the argument spec of its role."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from . import bounded_yaml, serve_args, spelling
from .findings import clipped
from .spelling import Unquoted

COLLECTION = Path(__file__).resolve().parents[4]
KEPT = "kept-on-the-nodes"  # in the place of a secret; a run reads its value from the cluster
_NESTED = ("spark_models", "spark_api_keys")  # their entries are read by modules of their own
_NAME_LISTS = ("spark_serve", "spark_only", "spark_use")
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@functools.cache
def declared() -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for path in sorted(COLLECTION.glob("roles/*/meta/argument_specs.yml")):
        spec = yaml.load(path.read_text(encoding="utf-8"), bounded_yaml.LOADER)["argument_specs"]["main"]
        for name, option in spec.get("options", {}).items():
            if name.startswith("spark_"):
                options[name] = {**option, "role": path.parents[1].name}
    return options


def plain(value: Any) -> Any:
    """Return a value without the wrappers that Ansible puts around inventory data."""
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, bool | Unquoted):
        return value
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    return "".join(str(value))


def _parsed(text: str) -> Any:
    """Parse text as YAML if possible: `-e name=value` and INI inventories deliver lists and mappings as text."""
    try:
        return spelling.load(text)
    except bounded_yaml.TooBig:
        raise
    except bounded_yaml.Unreadable:
        return text


def _accepts_boolean_words(name: str, key: str) -> bool:
    """Tell whether an unquoted `yes` or `off` is unambiguous for this key. In an environment it may mean 1 or 0."""
    if name == "spark_vllm_args":
        return serve_args.is_known(key)
    return name in ("spark_known_answer", "spark_recipe_defaults")


def _entries(name: str, given: dict[Any, Any]) -> dict[str, Any]:
    """Return a mapping's entries as they were typed."""
    entries: dict[str, Any] = {}
    for key, value in spelling.by_name(given).items():
        if key == "env" and isinstance(value, dict):  # of a source build
            entries[key] = _entries(name, value)
        elif key.lstrip("-").replace("_", "-") == "served-model-name" and value is not None:
            entries[key] = spelling.as_names(value) if isinstance(value, list) else spelling.as_name(value)
        else:
            entries[key] = spelling.as_text(plain(value), key, _accepts_boolean_words(name, key))
    return entries


def _has_nul(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_nul, [*value, *value.values()]))
    return any(map(_has_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value


def _typed(name: str, value: Any, option: Mapping[str, Any]) -> Any:
    kind = option.get("type", "str")
    if _has_nul(value):
        raise ValueError("has a NUL character, which no command or variable can hold")
    if isinstance(value, Unquoted) and kind != "str" and name not in _NAME_LISTS:
        value = value.value if value.is_word or (value.is_decimal and kind == "int") else value.text
    if kind == "raw":  # text, but a word that YAML has read as a boolean is accepted too
        return ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()
    if kind == "str":
        if name == "spark_model" and isinstance(value, list | dict):
            raise ValueError("names one model. Several go into spark_models, each under a name of its own")
        if not isinstance(value, str):
            raise ValueError("must be text: put it in quotes, or YAML reads 0.30 as the number 0.3 and `no` as false")
        return value.strip()
    if kind == "int":
        if isinstance(value, bool) or not str(value).strip().isdecimal():
            raise ValueError("must be a whole number")
        return int(value)
    if kind == "float":
        if not re.fullmatch(r"\d+\.?\d*|\.\d+", str(value).strip(), re.ASCII):
            raise ValueError("must be a number such as 0.95")
        return float(value)
    if kind == "bool":
        if str(value).strip().lower() not in _BOOLEANS:
            raise ValueError("must be true or false")
        return _BOOLEANS[str(value).strip().lower()]
    if kind == "list":
        if isinstance(value, str):
            value = _parsed(value) if value.lstrip().startswith("[") else _split(value)
        value = spelling.as_names(value) if name in _NAME_LISTS else value
        if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
            raise ValueError("must be a list of texts")
        return [entry.strip() for entry in value if entry.strip()]
    value = _parsed(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise ValueError("must be a mapping of `name: value`")
    return spelling.by_name(value) if name in _NESTED else _entries(name, value)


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
    """Return a variable's value in its declared type, or its default. Raises ValueError, worded for the owner."""
    option = declared()[name]
    if value is None or value == "":
        return plain(option.get("default"))
    try:
        typed = _typed(name, value, option)
        if "choices" in option:
            entries = typed if isinstance(typed, list) else [typed]
            if any(entry not in option["choices"] for entry in entries):
                raise ValueError(f"takes only {', '.join(option['choices'])}")
    except ValueError as error:
        may_be_secret = option.get("no_log") or option.get("type") == "dict"
        found = "" if may_be_secret else f" is {clipped(repr(value), 200)}, and"
        raise ValueError(f"{name}{found} {error}.") from None
    return typed
