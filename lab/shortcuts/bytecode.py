"""On a node: keep the bytecode of sources that are imported from zip files, by their content."""

from __future__ import annotations

import _imp
import marshal
import os
import zipimport

TYPE_CHECKING = False  # every Python on the node runs this file, so it imports next to nothing
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

_FOLDER = "/dev/shm/lab-bytecode"
_compile: Callable[[str, bytes], CodeType] = zipimport._compile_source  # type: ignore[attr-defined]


def _compile_once(pathname: str, source: bytes) -> CodeType:
    path = f"{_FOLDER}/{_imp.source_hash(0, source).hex()}"
    try:
        with open(path, "rb") as stream:
            code: CodeType = marshal.loads(stream.read())
        _imp._fix_co_filename(code, pathname)  # type: ignore[attr-defined]
        return code
    except OSError:
        code = _compile(pathname, source)
    try:
        if os.geteuid() == 0:
            os.makedirs(_FOLDER, exist_ok=True)
            with open(f"{path}.{os.getpid()}", "wb") as target:
                target.write(marshal.dumps(code))
            os.replace(target.name, path)
    except OSError:
        pass
    return code


zipimport._compile_source = _compile_once  # type: ignore[attr-defined]
