"""An imitation of Ray's client: find the head, list the nodes, start a process on one."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .wire import request

__version__ = "0.0.0"

_address: str | None = None


def init(address: str | None = None, **_options: object) -> None:
    """Connect to a running head, or raise ConnectionError."""
    global _address
    if address in (None, "auto"):
        address = os.environ.get("RAY_ADDRESS")
    if not address:
        raise ConnectionError("Could not find any running Ray instance. Pass `address` or set RAY_ADDRESS.")
    request(address, op="nodes")
    _address = address


def shutdown() -> None:
    """Forget the head."""
    global _address
    _address = None


def nodes() -> list[dict[str, Any]]:
    """Return every node that ever joined, dead ones included."""
    return list(request(_head(), op="nodes")["nodes"])


def spawn(node_id: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
    """Run that node's Python with `arguments`. This takes the place of Ray's actors."""
    request(_head(), op="spawn", node=node_id, arguments=list(arguments), environment=dict(environment))


def _head() -> str:
    if _address is None:
        raise RuntimeError("Ray has not been started yet. You can start Ray with 'ray.init()'.")
    return _address
