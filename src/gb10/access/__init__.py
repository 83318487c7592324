"""Recognise why Ansible could not log in to a node, or could not become root there."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    pattern: str
    cause: str
    advice: str


_QUOTED_LOG = re.compile(r"`journalctl|(The|Its) log ends:")
_FAULTS = tomllib.loads(Path(__file__).with_name("faults.toml").read_text(encoding="utf-8"))


def recognise(message: str) -> Fault | None:
    """Return the access fault that a message shows. Quoted logs are ignored: Ansible had access if it read them."""
    own = _QUOTED_LOG.split(message, maxsplit=1)[0]
    return next((Fault(name, **fault) for name, fault in _FAULTS.items() if re.search(fault["pattern"], own)), None)
