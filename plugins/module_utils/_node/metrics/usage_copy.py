"""Keep this node's copy of all gateways' counts, so that they outlast any one node. A node only ever asks."""

import contextlib
import time
from typing import NoReturn

from ..base.errors import NodeError
from ..gateway import usage
from ..schema import paths
from ..schema.json_values import Json
from ..schema.metrics_records import Settings
from .outlook import Ask

_ROUND_SECONDS = 3
_FILES = {"own": paths.OWN_USAGE, "copy": paths.USAGE}


def answer(request: Json) -> Json:
    """Return the rows of each of this node's files that have changed since the request's cursor for it."""
    found = {}
    for name, path in _FILES.items():
        with contextlib.suppress(NodeError):
            found[name] = usage.changes(path, request["after"].get(name))
    return {"files": found}


def take(ask: Ask, node: str, cursors: Json) -> None:
    """Copy what is new on a node, and move its `cursors` on."""
    while True:
        files = ask(node, {"do": "usage", "after": cursors}).get("files", {})
        if rows := [row for found, _ in files.values() for row in found]:
            usage.merge(paths.USAGE, rows)
        cursors |= {name: cursor for name, (_, cursor) in files.items()}
        if len(rows) < usage.PAGE:
            return


def follow(settings: Settings, ask: Ask) -> NoReturn:
    cursors: dict[str, Json] = {node: {} for node in settings["nodes"]}
    while True:
        for node in cursors:
            with contextlib.suppress(NodeError, OSError):
                for cursor in () if usage.is_sound(paths.USAGE) else cursors.values():
                    cursor.clear()
                take(ask, node, cursors[node])
        time.sleep(_ROUND_SECONDS)
