"""The options of `vllm serve`, by kind, read from vllm_options.toml."""

import tomllib
from pathlib import Path

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
ALIASES: dict[str, str] = _TABLES["aliases"]
SWITCHES: frozenset[str] = frozenset(_TABLES["switches"])
PLAIN_FLAGS: frozenset[str] = frozenset(_TABLES["plain_flags"])
LISTS: frozenset[str] = frozenset(_TABLES["lists"])
SINGLE_VALUES: frozenset[str] = frozenset(_TABLES["single_values"])
