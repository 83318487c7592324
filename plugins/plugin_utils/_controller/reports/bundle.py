"""Write the bundle: the archive that `gb10 doctor` makes for a bug report."""

import io
import itertools
import os
import re
import tarfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from ....module_utils._node.base.store import render
from ....module_utils._node.schema.json_values import Json
from ..config import versions
from ..config.findings import Refusal
from . import timeline

_SUFFIX = ".tar.gz"


def _safe_path(name: str) -> str:
    """Make a name from a node or the inventory into a path that cannot lead out of the folder."""
    return "/".join(re.sub(r"[^\w.@+-]|^\.", "_", part) or "_" for part in name.split("/"))


def contents(report: Json, summary: str, checks: str, cases: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each file in the bundle."""
    version = versions.of_collection()
    yield "summary.txt", f"gb10.cluster {version}, {timeline.stamp(time.time())}\n\n{summary}\n"
    yield "report.json", render({**report, "version": version})
    yield "checks.txt", checks + "\n"
    for node, case in cases.items():
        for model, own in case["models"].items():  # the first slot's case has the services that all models share
            yield from _of_node(node, f"{node}/models/{model}" if model else node, own)


def _of_node(node: str, folder: str, case: Json) -> Iterator[tuple[str, str]]:
    yield f"{folder}/node.json", render({key: case[key] for key in ("status", "system", "previous_boot", "changes")})
    if case["deployment"]:
        yield f"{folder}/deployment.json", render(case["deployment"])
    for journal in case["journals"]:
        note = [f"-- {journal['left_out']} entries were left out --"] if journal["left_out"] else []
        lines = [*note, *map(str, timeline.lines_of(node, journal))]
        yield f"{folder}/{journal['boot']}-boot/{journal['unit']}.log", "\n".join(lines) + "\n"
    yield from ((f"{folder}/logs/{name}", text) for name, text in case["files"].items())


def _create(wanted: str | None) -> tuple[Path, BinaryIO]:
    """Create the bundle's file. If the name is taken, add a number to it."""
    path = Path(wanted or ".").expanduser().absolute()
    if path.is_dir() or (wanted or "").endswith("/"):
        path /= time.strftime(f"gb10-doctor-%Y%m%d-%H%M%S{_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = _SUFFIX if path.name.endswith(_SUFFIX) else path.suffix
    stem, numbers = path.name.removesuffix(suffix), itertools.count(2)
    while True:
        try:
            return path, os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        except FileExistsError:
            path = path.with_name(f"{stem}-{next(numbers)}{suffix}")


def write(wanted: str | None, files: Mapping[str, str]) -> Path:
    path = None
    try:
        path, stream = _create(wanted)
        with stream, tarfile.open(fileobj=stream, mode="w:gz") as archive:
            for name, text in files.items():
                data, entry = text.encode(errors="replace"), tarfile.TarInfo(f"gb10-doctor/{_safe_path(name)}")
                entry.size, entry.mtime = len(data), int(time.time())
                archive.addfile(entry, io.BytesIO(data))
    except OSError as error:
        if path:
            path.unlink()
        raise Refusal(f"The bundle cannot be written: {error}. Name another place in spark_doctor_bundle.") from None
    return path
