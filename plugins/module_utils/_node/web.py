"""HTTP for downloads: the owner's proxy and certificates, a token that stays with its host, and resuming."""

from __future__ import annotations

import base64
import http.client
import re
import shutil
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import NodeError
from .process import redact

_TRANSIENT = (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError)
_RETRIES = 5


class Refused(NodeError):
    """The server answered, and the answer will not change by asking again."""

    def __init__(self, url: str, status: int, code: str) -> None:
        super().__init__(f"{redact(url)} answered with HTTP status {status}.")
        self.status, self.code = status, code


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def split_login(url: str) -> tuple[str, str | None]:
    """The address without its login, and the Authorization header that stands for that."""
    if not (found := re.fullmatch(r"(https?://)([^/]+)@(.*)", url)):
        return url, None
    user, _, password = found[2].partition(":")
    login = urllib.parse.unquote_to_bytes(f"{user}:{password}")
    return found[1] + found[3], f"Basic {base64.b64encode(login).decode()}"


class Client:
    def __init__(self, env: Mapping[str, str], token: str | None = None) -> None:
        self._token = token and token.strip()
        self._proxies = {
            name.lower().removesuffix("_proxy"): value for name, value in env.items() if name.lower().endswith("_proxy")
        }
        self._tls = ssl.create_default_context(cafile=env.get("SSL_CERT_FILE"))

    def _open(self, request: urllib.request.Request) -> Any:
        direct = urllib.request.proxy_bypass_environment(request.host, self._proxies)  # type: ignore[attr-defined]
        return urllib.request.build_opener(
            urllib.request.ProxyHandler({} if direct else self._proxies),
            urllib.request.HTTPSHandler(context=self._tls),
            _NoRedirects,
        ).open(request, timeout=30)

    def request(self, url: str, method: str = "GET", offset: int = 0, stop_at: str | None = None) -> Any:
        """Follow redirects, or stop at one that has the header `stop_at`. Other hosts never see a token or login."""
        logins = {urllib.parse.urlsplit(url)[:2]: f"Bearer {self._token}"} if self._token else {}
        for _ in range(10):
            url, login = split_login(url)  # urllib would take it for part of the host
            host = urllib.parse.urlsplit(url)[:2]
            if login:
                logins[host] = login
            headers = {"User-Agent": "gb10.cluster", "Accept-Encoding": "identity"}
            if host in logins:
                headers["Authorization"] = logins[host]
            if offset:
                headers["Range"] = f"bytes={offset}-"
            try:
                return self._open(urllib.request.Request(url, headers=headers, method=method))
            except http.client.InvalidURL:  # its text, like the address, may show a password that `redact` cannot find
                raise NodeError(
                    "A download's address is not a valid URL. Check its port, and that of any proxy. Write a space "
                    "as %20, and a / in a password as %2F."
                ) from None
            except urllib.error.HTTPError as answer:
                if answer.code in (408, 429) or answer.code >= 500:
                    raise
                if answer.code >= 400 or "Location" not in answer.headers:
                    raise Refused(url.partition("?")[0], answer.code, answer.headers.get("X-Error-Code", "")) from None
                if stop_at and stop_at in answer.headers:
                    return answer
                url = urllib.parse.urljoin(url, answer.headers["Location"])
        raise NodeError(f"{redact(url)} redirects in a circle.")

    def read(self, url: str) -> bytes:
        try:
            with self.request(url) as answer:
                return bytes(answer.read())
        except _TRANSIENT as error:
            raise _unreachable(url, error) from None

    def headers(self, url: str, stop_at: str) -> Mapping[str, str]:
        try:
            with self.request(url, "HEAD", stop_at=stop_at) as answer:
                return {name.lower(): value for name, value in answer.headers.items()}
        except _TRANSIENT as error:
            raise _unreachable(url, error) from None

    def download(self, url: str, target: Path, size: int | None = None) -> None:
        """Fetch a file, going on from what `target` already holds. It gives up only when nothing more arrives."""
        target.open("ab").close()  # not touch: it may be a link to a sealed file, whose time is its proof
        failures = 0
        while size is None or target.stat().st_size < size:
            offset = target.stat().st_size if size else 0
            try:
                with self.request(url, offset=offset) as answer:
                    with target.open("ab" if answer.status == 206 else "wb") as stream:
                        shutil.copyfileobj(answer, stream, 2**20)
                    if answer.length or target.stat().st_size < (size or 0):
                        raise ConnectionError("the connection ended early")
                    return
            except _TRANSIENT as error:
                failures = 0 if size and target.stat().st_size > offset else failures + 1
                if failures >= _RETRIES:
                    raise _unreachable(url, error) from None
                time.sleep(2**failures / 2)
            except OSError as error:
                error.filename = error.filename or str(target)
                raise


def _unreachable(url: str, error: Exception) -> NodeError:
    return NodeError(
        f"Could not fetch {redact(url)}: {getattr(error, 'reason', error)}. The head needs to reach that address; "
        "a proxy or mirror goes into spark_download_env."
    )
