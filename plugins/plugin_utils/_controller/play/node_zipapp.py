"""Pack the node logic into `gb10-node`, a zip application that the node's own Python runs."""

import io
import zipfile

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
