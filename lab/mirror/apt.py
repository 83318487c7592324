"""A caching front for one Debian mirror: the only requests that the lab makes on a node's behalf."""

from __future__ import annotations

import http.client
import re
import shutil
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import quote

from lab.mirror.reply import NOT_FOUND, Reply

# No part starts with a dot, so a path can leave neither the archive nor the cache.
_ARCHIVE_PATH = re.compile(r"(dists|pool)(/\w[\w.+~:-]*)+", re.ASCII)
_INDEX_SECONDS = 3600


class Apt:
    """Packages are kept for good. An index is fetched again after an hour, and the old one serves if that fails."""

    def __init__(self, upstream: str, cache: Path, proxies: dict[str, str]) -> None:
        self._upstream = upstream
        self._cache = cache
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))

    def _fetch(self, path: str, target: Path) -> None:
        with self._opener.open(f"{self._upstream}/{quote(path)}", timeout=60) as response:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
                draft = Path(scratch, "download")
                with draft.open("wb") as handle:
                    shutil.copyfileobj(response, handle)
                if response.length:
                    raise ConnectionError(f"the last {response.length} bytes did not arrive")
                draft.replace(target)

    def answer(self, path: str) -> Reply:
        target = self._cache / path
        if not _ARCHIVE_PATH.fullmatch(path) or target.is_dir():
            return NOT_FOUND
        immutable = path.startswith("pool/") or "/by-hash/" in path
        if not (target.exists() and (immutable or time.time() - target.stat().st_mtime < _INDEX_SECONDS)):
            try:
                self._fetch(path, target)
            except (OSError, http.client.HTTPException) as error:
                if not target.exists():
                    return Reply(
                        f"{error}\n".encode(), error.code if isinstance(error, urllib.error.HTTPError) else 502
                    )
        return Reply(target)
