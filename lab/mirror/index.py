"""A PEP 503 package index over folders of wheels, with PEP 658 metadata."""

from __future__ import annotations

import hashlib
import re
import zipfile
from collections.abc import Iterable, Sequence
from email.parser import BytesHeaderParser
from html import escape
from pathlib import Path
from urllib.parse import quote

from lab.mirror.digests import Digests
from lab.mirror.reply import NOT_FOUND, Reply


def _normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _project(wheel: str) -> str:
    return _normalize(wheel.partition("-")[0])


def _metadata(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)))


def _page(links: Iterable[str]) -> Reply:
    body = "<!DOCTYPE html>\n<html><body>\n" + "".join(f"{link}<br>\n" for link in links) + "</body></html>\n"
    return Reply(body.encode(), content_type="text/html")


class Index:
    """Serves `/simple/` and `/packages/`. Of two wheels with one name, the later folder's wins."""

    def __init__(self, folders: Sequence[Path], digests: Digests) -> None:
        self._folders = folders
        self._digests = digests

    def _wheels(self) -> dict[str, Path]:
        return {path.name: path for folder in self._folders for path in sorted(folder.glob("*.whl"))}

    def _link(self, wheel: Path) -> str:
        metadata = _metadata(wheel)
        attributes = {
            "href": f"/packages/{quote(wheel.name)}#sha256={self._digests.sha256(wheel)}",
            "data-core-metadata": f"sha256={hashlib.sha256(metadata).hexdigest()}",
            "data-requires-python": BytesHeaderParser().parsebytes(metadata).get("Requires-Python"),
        }
        text = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
        return f"<a {text}>{escape(wheel.name)}</a>"

    def listing(self, project: str) -> Reply:
        """List one project's wheels, or all projects if none is named."""
        wheels = self._wheels()
        if not project:
            return _page(f'<a href="/simple/{name}/">{name}</a>' for name in sorted(set(map(_project, wheels))))
        links = [self._link(path) for name, path in wheels.items() if _project(name) == _normalize(project)]
        return _page(links) if links else NOT_FOUND

    def package(self, name: str) -> Reply:
        """Serve a wheel, or its metadata."""
        wheel = self._wheels().get(name.removesuffix(".metadata"))
        if wheel is None:
            return NOT_FOUND
        return Reply(_metadata(wheel) if name.endswith(".metadata") else wheel)
