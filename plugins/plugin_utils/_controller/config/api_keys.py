"""Check and parse the entries of spark_api_keys."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ....module_utils._node.gateway.haproxy_config import MAIN_KEY
from ....module_utils._node.schema.decisions import Limits
from .findings import clipped
from .spelling import Unquoted, as_names

MAX_KEYS = 256
_FIELDS = ("key", "models", "access", "priority", "max_concurrent", "tokens_per_day", "expires")


@dataclass(frozen=True)
class ApiKey:
    value: str | None = field(repr=False)  # None if it is generated
    models: tuple[str, ...] | None  # None for all
    access: str
    limits: Limits


def _value(name: str, given: Any) -> str | None:
    text = given.text if isinstance(given, Unquoted) else given
    if given is not None and (isinstance(text, dict | list | bool) or not re.fullmatch(r"[!-~]+", str(text).strip())):
        raise ValueError(
            f"gives {name} a key that is not printable ASCII without spaces. Leave it out to have one made"
        )
    return None if given is None else str(text).strip()


def _count(name: str, limit: str, given: Any) -> int:
    if not re.fullmatch(r"[1-9](_?\d){0,14}", str(given).strip(), re.ASCII):
        raise ValueError(
            f"gives {name} the {limit} {clipped(str(given), 40)}, which must be a whole number above 0. Leave it out "
            "for no limit"
        )
    return int(str(given))


def _limits(name: str, entry: Mapping[str, Any]) -> Limits:
    given, limits = {key: value for key, value in entry.items() if value not in (None, "")}, Limits()
    if (priority := str(given.get("priority", "normal")).strip().lower()) not in ("high", "normal", "low"):
        raise ValueError(f"must give {name} the priority high, normal or low")
    if priority != "normal":
        limits["priority"] = priority
    for limit in ("max_concurrent", "tokens_per_day"):
        if limit in given:
            limits[limit] = _count(name, limit, given[limit])
    if "expires" in given:
        try:
            limits["expires"] = datetime.datetime.strptime(str(given["expires"]).strip(), "%Y-%m-%d").date().isoformat()
        except ValueError:
            shown = clipped(str(given["expires"]), 40)
            raise ValueError(f"lets {name} expire on '{shown}', which must be a day such as 2027-06-30") from None
    return limits


def _entry(name: str, given: Any) -> ApiKey:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise ValueError(
            f"has the name '{clipped(name, 80)}'. Use up to 64 letters, digits, dots, dashes or underscores"
        )
    if name == MAIN_KEY:
        raise ValueError(f"has the name {MAIN_KEY}, which the log uses for spark_api_key. Choose another")
    entry = {} if given is None else given
    if not isinstance(entry, dict) or not entry.keys() <= set(_FIELDS):
        raise ValueError(
            f"must give {name} a mapping with at most {', '.join(_FIELDS)}, as in {name}: {{models: [chat]}}"
        )
    try:
        models, access = as_names(entry.get("models")), entry.get("access") or "api"
    except ValueError as error:
        raise ValueError(f"gives {name} a list of models that {error}") from None
    if "models" in entry and not models:
        raise ValueError(f"must give {name} a list of models that is not empty. Leave `models` out to allow all")
    if access not in ("api", "metrics"):
        raise ValueError(f"must give {name} the access api or metrics")
    return ApiKey(_value(name, entry.get("key")), tuple(models) or None, access, _limits(name, entry))


def read(given: Mapping[str, Any]) -> dict[str, ApiKey]:
    """Return the keys of spark_api_keys by name. Raises ValueError, whose text never shows a key."""
    if len(given) > MAX_KEYS:
        raise ValueError(f"has {len(given)} keys, and the limit is {MAX_KEYS}")
    return {name: _entry(name, entry) for name, entry in given.items()}
