"""Find credentials in arguments of `vllm serve` and NCCL's `make`, which any user of a node can read with `ps`."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence

from ....module_utils._node.base import secret_names
from ....module_utils._node.base.owners_env import BLANK
from ....module_utils._node.base.scrub import TOKEN_SHAPE
from .findings import Finding
from .settings import ModelSettings


def looks_secret(name: str, value: str) -> bool:
    """Guess whether a value is a secret. The guess misses some, so use it only on text that is public anyway."""
    return secret_names.is_secret(name) or bool(re.search(rf"://[^/\s]+@|{TOKEN_SHAPE}", value))


def values(name: str, value: object) -> Iterator[str]:
    """Yield the texts in an option's value, at any depth, that look like credentials."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, Mapping):
        yield from (found for key, entry in value.items() for found in values(str(key), entry))
    elif isinstance(value, list):
        yield from (found for entry in value for found in values(name, entry))
    elif str(value).lower() not in ("", "true", "false", "none") and looks_secret(name, str(value)):
        yield str(value)


def _holders(options: Mapping[str, object]) -> list[str]:
    return [name for name, value in options.items() if any(values(name, value))]


def masked(argv: Sequence[str], options: Mapping[str, object]) -> list[str]:
    """Blank the whole value of each option that holds a credential."""
    flags = {f"--{spelling}" for name in _holders(options) for spelling in (name, name.partition(".")[0])}
    shown, hiding = [], False
    for word in argv:
        if word.startswith("--"):
            flag, equals, _ = word.partition("=")
            hiding = flag in flags
            shown.append(f"{flag}={BLANK}" if hiding and equals else word)
        else:
            shown.append(BLANK if hiding else word)
    return shown


def findings(settings: ModelSettings) -> Iterator[Finding]:
    exposed = "seems to hold a credential, which `ps` shows to every user of the nodes, and -v in Ansible's output."
    for name in _holders(settings.vllm_args):
        remedy = "Pass it as a variable in spark_env instead."
        yield Finding("serve", "warn", f"The serve argument --{name} {exposed}", remedy)
    for name in _holders(settings.nccl_make_args):
        yield Finding("nccl", "warn", f"{name} in spark_nccl_make_args {exposed}", "Remove it.")
