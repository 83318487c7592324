"""The HTTP client for downloads. It retries, uses the owner's proxy and certificates, and sends a token to one host."""

import base64
import errno
import functools
import http.client
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from ..base.errors import NodeError
from ..base.process import redact
from ..base.retries import RetriesExhausted, RetryPolicy, TransientFailure, retry_after_seconds

_TRANSIENT = (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError)
# A connection that is under way reports a lost network with a plain OSError, as a file reports a full disk.
_NO_NETWORK = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_REMEDIES = {
    "outage": "The head needs to reach that address; a proxy or mirror goes into spark_download_env.",
    "rate limit": "Run again later; what has arrived is kept. Hugging Face allows more with spark_hf_token.",
    "denial": "Check that no proxy or firewall blocks that host, and run again; what has arrived is kept.",
}
T = TypeVar("T")


class Refused(NodeError):
    """The server answered, and the answer will not change by asking again."""

    def __init__(self, url: str, status: int, code: str) -> None:
        super().__init__(f"{redact(url)} answered with HTTP status {status}.")
        self.host, self.status, self.code = host_of(url), status, code


class _Denied(Exception):
    """The storage host that we were redirected to denied access. A retry gets a newly signed URL."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def split_login(url: str) -> tuple[str, str | None]:
    """Return the URL without its login, and the Authorization header for that login."""
    if not (found := re.fullmatch(r"(https?://)([^/]+)@(.*)", url)):
        return url, None
    user, _, password = found[2].partition(":")
    login = urllib.parse.unquote_to_bytes(f"{user}:{password}")
    return found[1] + found[3], f"Basic {base64.b64encode(login).decode()}"


def host_of(url: str) -> str:
    """Return the host and port of a URL, without its login."""
    host = re.split(r"[/?#]", re.sub(r"^\w+://", "", url))[0].rpartition("@")[2]
    return re.sub(r":(?!\d+$)[^:\]]*$", "", host) or url  # if not a port, it may be the start of a password


def _setback(error: Exception) -> TransientFailure | None:
    """Classify an error as a temporary failure. None if a retry would not help."""
    if isinstance(error, _Denied):
        return TransientFailure("denial", str(error))
    if isinstance(error, urllib.error.HTTPError):
        asked = retry_after_seconds(error.headers)
        limited = error.code == 429 or asked is not None
        return TransientFailure("rate limit" if limited else "outage", f"HTTP status {error.code}", asked)
    if isinstance(error, _TRANSIENT) or (isinstance(error, OSError) and error.errno in _NO_NETWORK):
        return TransientFailure("outage", str(getattr(error, "reason", None) or error))
    return None


@functools.cache  # loading the system's certificates takes longer than fetching a small file
def _tls_context(authorities: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=authorities)


class Client:
    def __init__(
        self, env: Mapping[str, str], token: str | None = None, retry_policy: RetryPolicy | None = None
    ) -> None:
        self.retry_policy = retry_policy or RetryPolicy()
        self._token = token and token.strip()
        self._proxies = {
            name.lower().removesuffix("_proxy"): value for name, value in env.items() if name.lower().endswith("_proxy")
        }
        self._tls = _tls_context(env.get("SSL_CERT_FILE"))

    def _open(self, request: urllib.request.Request) -> Any:
        direct = urllib.request.proxy_bypass_environment(request.host, self._proxies)  # type: ignore[attr-defined]
        return urllib.request.build_opener(
            urllib.request.ProxyHandler({} if direct else self._proxies),
            urllib.request.HTTPSHandler(context=self._tls),
            _NoRedirects,
        ).open(request, timeout=30)

    def request(self, url: str, method: str = "GET", span: str = "", stop_at: Collection[str] = ()) -> Any:
        """Follow redirects, or stop at one that has a header of `stop_at`. Other hosts see no token or login."""
        logins = {urllib.parse.urlsplit(url)[:2]: f"Bearer {self._token}"} if self._token else {}
        first = host_of(url)
        for _ in range(10):
            url, login = split_login(url)  # urllib would take it for part of the host
            host = urllib.parse.urlsplit(url)[:2]
            if login:
                logins[host] = login
            headers = {"User-Agent": "gb10.cluster", "Accept-Encoding": "identity"}
            if host in logins:
                headers["Authorization"] = logins[host]
            if span:
                headers["Range"] = f"bytes={span}"
            try:
                opened = self._open(urllib.request.Request(url, headers=headers, method=method))
                self.retry_policy.answered.add(first)
                return opened
            except http.client.InvalidURL:  # its text, like the address, may show a password that `redact` cannot find
                raise NodeError(
                    "A download's address is not a valid URL. Check its port, and that of any proxy. Write a space "
                    "as %20, and a / in a password as %2F."
                ) from None
            except urllib.error.HTTPError as answer:
                if answer.code in (408, 429) or answer.code >= 500:
                    raise
                self.retry_policy.answered.add(first)
                code = answer.headers.get("X-Error-Code", "")
                if answer.code in (403, 410) and method == "GET" and host_of(url) != first and not code:
                    raise _Denied(f"it sends us on to {host_of(url)}, which answers with {answer.code}") from None
                if answer.code >= 400 or "Location" not in answer.headers:
                    raise Refused(url.partition("?")[0], answer.code, code) from None
                if any(name in answer.headers for name in stop_at):
                    return answer
                url = urllib.parse.urljoin(url, answer.headers["Location"])
        raise NodeError(f"{redact(url)} redirects in a circle.")

    def retry(self, url: str, attempt: Callable[[], T]) -> T:
        """Call `attempt`, and retry after each temporary failure until the time for retries is used up."""
        while True:
            try:
                return attempt()
            except (OSError, http.client.HTTPException, _Denied) as error:
                if not (setback := _setback(error)):
                    raise
                try:
                    if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
                        raise RetriesExhausted(setback.reason)
                    self.retry_policy.wait(host_of(url), setback)
                except RetriesExhausted as reason:
                    raise RetriesExhausted(
                        f"Could not fetch {redact(url)}: {reason}. {_REMEDIES[setback.kind]}"
                    ) from None

    def probe(self, url: str) -> TransientFailure | None:
        """Make one request, to learn whether the host answers, or why not."""
        try:
            self.request(url, "HEAD").close()
        except (OSError, http.client.HTTPException, _Denied, NodeError, ValueError) as error:
            return _setback(error)
        return None

    def read(self, url: str) -> bytes:
        def attempt() -> bytes:
            with self.request(url) as answer:
                return bytes(answer.read())

        return self.retry(url, attempt)

    def headers(self, url: str, stop_at: Collection[str] = ()) -> Mapping[str, str]:
        def attempt() -> Mapping[str, str]:
            with self.request(url, "HEAD", stop_at=stop_at) as answer:
                return {name.lower(): value for name, value in answer.headers.items()}

        return self.retry(url, attempt)
