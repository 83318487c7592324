"""Pass batches of log lines from a running task to `gb10 logs`, through a private folder.

Ansible itself passes on a result only when its task has ended, and ansible-runner drops large ones.
"""

import contextlib
import json
import os
import time
from pathlib import Path

from ....module_utils._node.base.store import read_json, render
from ....module_utils._node.schema.json_values import Json

_REQUEST = "request.json"


def ask(folder: Path, wanted: Json) -> None:
    (folder / _REQUEST).write_text(render(wanted))


def request(folder: Path) -> Json:
    return read_json(folder / _REQUEST) or {"nodes": []}


def put(folder: Path, batch: Json) -> None:
    path = folder / f"{time.monotonic_ns():024}-{os.getpid()}.part"
    with contextlib.suppress(FileNotFoundError):  # the reader has ended
        path.write_text(render(batch))
        path.rename(path.with_suffix(".batch"))


def take(folder: Path) -> list[Json]:
    batches = []
    for path in sorted(folder.glob("*.batch")):
        batches.append(json.loads(path.read_bytes()))
        path.unlink()
    return batches
