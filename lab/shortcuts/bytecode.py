"""On a node: compile each Python source once for all nodes and labs, and find its bytecode by its content."""

from __future__ import annotations

import _frozen_importlib_external
import _imp
import marshal
import os
import sys
import zipimport

TYPE_CHECKING = False  # every Python on the node runs this file, so it imports next to nothing
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

_FOLDER = "/var/lab-bytecode"
_compile_zipped: Callable[[str, bytes], CodeType] = zipimport._compile_source  # type: ignore[attr-defined]
_compile_file: Callable[..., CodeType] = _frozen_importlib_external.SourceLoader.source_to_code


def _once(pathname: str, source: bytes, compile_it: Callable[[], CodeType]) -> CodeType:
    path = f"{_FOLDER}/{_imp.source_hash(sys.flags.optimize, source).hex()}"
    try:
        with open(path, "rb") as stream:
            code: CodeType = marshal.loads(stream.read())
        _imp._fix_co_filename(code, pathname)  # type: ignore[attr-defined]
        return code
    except (OSError, EOFError, ValueError):
        code = compile_it()
    try:
        with open(f"{path}.{os.urandom(6).hex()}", "wb") as target:
            os.fchmod(target.fileno(), 0o644)
            target.write(marshal.dumps(code))
        os.replace(target.name, path)
    except OSError:
        pass
    return code


def _from_zip(pathname: str, source: bytes) -> CodeType:
    return _once(pathname, source, lambda: _compile_zipped(pathname, source))


def _from_file(loader: object, data: Any, path: Any, **options: int) -> CodeType:
    if options or not isinstance(data, bytes) or not isinstance(path, str):
        return _compile_file(loader, data, path, **options)
    return _once(path, data, lambda: _compile_file(loader, data, path))


zipimport._compile_source = _from_zip  # type: ignore[attr-defined]
_frozen_importlib_external.SourceLoader.source_to_code = _from_file  # type: ignore[assignment]
