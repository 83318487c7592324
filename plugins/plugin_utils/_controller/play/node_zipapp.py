"""Pack the node logic into `gb10-node`, a zip application that the node's own Python runs."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

from ansible import constants

from ....module_utils._node.base.store import exclusive, file_sha256, write_bytes
from ..config import versions
from ..config.variables import COLLECTION

_MAIN = b"import sys\nfrom gb10_node.main import main\nsys.exit(main())\n"


def build() -> bytes:
    """Return the program. The same sources give the same bytes."""
    sources = COLLECTION / "plugins/module_utils/_node"
    files = {"__main__.py": _MAIN} | {
        f"gb10_node/{path.relative_to(sources)}": path.read_bytes() for path in sources.rglob("*.py")
    }
    packed = io.BytesIO()
    packed.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(packed, "a") as archive:
        archive.comment = versions.of_collection().encode()  # for `gb10 status`
        for name, data in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


class Program(NamedTuple):
    path: Path
    sha256: str


def of_this_run() -> Program:
    """Return the program in the run's scratch folder, where the first task that needs it builds it."""
    (folder := Path(constants.DEFAULT_LOCAL_TMP, "gb10-program")).mkdir(exist_ok=True)
    with exclusive(folder):
        if not (path := folder / "gb10-node").exists():
            write_bytes(path, build())
    return Program(path, file_sha256(path))
