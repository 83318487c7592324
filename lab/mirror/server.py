"""HTTP for the mirror: keep-alive, ranges, throttling and the request log."""

from __future__ import annotations

import json
import math
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.mirror.control import Mirror, Request
from lab.mirror.reply import Reply, byte_range

# From a path, a query and the Authorization header.
Router = Callable[[str, Mapping[str, str], str], Reply]
_CHUNK = 8 << 20


class Server(ThreadingHTTPServer):
    """Serves on a socket that is already listening, which may belong to another network namespace."""

    def __init__(self, listener: socket.socket, mirror: Mirror, route: Router) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.mirror = mirror
        self.route = route
        self.windows: dict[float, float] = {}  # when each rate limit ends, by the time at which it was set
        self._uplink, self._uplink_free_at = threading.Lock(), 0.0

    def await_uplink(self, seconds: float) -> None:
        """Take a turn of this length on the line that all connections share."""
        with self._uplink:
            until = self._uplink_free_at = max(self._uplink_free_at, time.monotonic()) + seconds
        time.sleep(max(0, until - time.monotonic()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Leave requests to our own log, which is written once the body has gone out."""

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self._path = unquote(url.path)
        self._status = self._sent = 0
        started = time.time()
        try:
            time.sleep(self._rule().get("delay", 0))
            query, authorization = dict(parse_qsl(url.query)), self.headers.get("Authorization", "")
            self._send(self._limited() or self.server.route(self._path, query, authorization))
        finally:
            client, seconds = self.client_address[0], time.time() - started
            request = Request(started, seconds, client, self.command, self._path, self._status, self._sent)
            with self.server.mirror.log_file.open("a") as log:
                log.write(json.dumps(asdict(request)) + "\n")

    do_HEAD = do_GET

    def _rule(self) -> Mapping[str, float]:
        """The first rule that matches the path. It is read anew for each chunk, so it reaches running transfers."""
        control = self.server.mirror.control()
        if control.get("offline"):
            raise ConnectionAbortedError
        return next((rule for rule in control.get("rules", []) if re.search(rule["pattern"], self._path)), {})

    def _limited(self) -> Reply | None:
        """The answer of a rate limit whose window is open."""
        rule, now = self._rule(), time.monotonic()
        if "window" not in rule:
            return None
        left = math.ceil(self.server.windows.setdefault(rule["set"], now + rule["window"]) - now)
        return Reply(b"Too many requests\n", 429, {"RateLimit": f'"api";r=0;t={left}'}) if left > 0 else None

    def _send(self, reply: Reply) -> None:
        size = len(reply.body) if isinstance(reply.body, bytes) else reply.body.stat().st_size
        headers = {"Content-Type": reply.content_type, "Accept-Ranges": "bytes", **reply.headers}
        self._status = reply.status
        is_file = reply.status == 200 and reply.content_type != "application/json"
        span = byte_range(self.headers.get("Range", ""), size) if is_file else None
        if span is None:
            span = range(size)
        else:
            self._status = 206 if span else 416
            headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{size}" if span else f"bytes */{size}"
        self.send_response(self._status)
        for name, value in {**headers, "Content-Length": str(len(span))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self._send_body(reply, span)

    def _send_body(self, reply: Reply, span: range) -> None:
        while remaining := len(span) - self._sent:
            rule = self._rule()
            rate = rule.get("rate", 0)
            if rule.get("endless") and remaining <= rate:
                rate = 1
            start, count = span.start + self._sent, min(remaining, max(int(rate / 10), 1) if rate else _CHUNK)
            if rate:
                time.sleep(count / rate)
            if uplink := self.server.mirror.control().get("uplink"):
                count = min(count, max(int(uplink / 20), 1))
                self.server.await_uplink(count / uplink)
            if isinstance(reply.body, bytes):
                self.connection.sendall(reply.body[start : start + count])
            else:
                with reply.body.open("rb") as handle:
                    if self.connection.sendfile(handle, start, count) < count:
                        raise ConnectionAbortedError(f"{reply.body} shrank while it was being sent")
            self._sent += count
