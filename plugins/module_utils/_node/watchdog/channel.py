"""Signed requests and answers between two nodes' watchdogs, or between their metrics services.

Each side contributes a nonce, and every signature covers both nonces. So a recorded message cannot be replayed in
another connection, and the nodes' clocks do not matter.
"""

import contextlib
import hmac
import json
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable

from ..base.errors import NodeError
from ..schema.json_values import Json

_NONCE = 16
_SIGNATURE = 32
_LARGEST = 2**21
_HANDSHAKE_SECONDS = 3
_CONNECTIONS = 32
_IP_FREEBIND = 15
_KEEPALIVE = 5  # seconds before and between TCP's probes, and their number


class Rejected(ConnectionError):
    """The other side has hung up, as it does when it has another key."""


def _read(connection: socket.socket, size: int, deadline: float) -> bytes:
    data = b""
    while len(data) < size:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (part := connection.recv(size - len(data))):
            raise Rejected("the connection was closed")
        data += part
    return data


def _sign(key: str, context: bytes, body: bytes) -> bytes:
    if not key:
        raise ConnectionError("this node has no secret yet")
    return hmac.digest(key.encode(), b"gb10-watchdog 1 " + context + body, "sha256")


def _send(connection: socket.socket, key: str, context: bytes, message: Json) -> None:
    body = json.dumps(message).encode()
    connection.sendall(len(body).to_bytes(4, "big") + _sign(key, context, body) + body)


def _receive(connection: socket.socket, key: str, context: bytes, deadline: float) -> Json:
    size = int.from_bytes(_read(connection, 4, deadline), "big")
    if size > _LARGEST:
        raise ConnectionError("the message is too long")
    signature, body = _read(connection, _SIGNATURE, deadline), _read(connection, size, deadline)
    if not hmac.compare_digest(signature, _sign(key, context, body)):
        raise ConnectionError("the signature is wrong")
    return dict(json.loads(body))


def _exchange_nonces(connection: socket.socket, deadline: float) -> tuple[bytes, bytes]:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ours = secrets.token_bytes(_NONCE)
    connection.sendall(ours)
    return ours, _read(connection, _NONCE, deadline)


def ask(address: tuple[str, int], key: str, request: Json, timeout: float) -> Json:
    """Send a request and return the answer. Raise OSError if no authentic answer comes, or NodeError on a refusal."""
    deadline = time.monotonic() + timeout
    with socket.create_connection(address, timeout=min(timeout, 1.5)) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # an answer may take long
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT):
            connection.setsockopt(socket.IPPROTO_TCP, option, _KEEPALIVE)
        ours, theirs = _exchange_nonces(connection, deadline)
        _send(connection, key, b"request" + ours + theirs, request)
        answer = _receive(connection, key, b"answer" + ours + theirs, deadline)
    if "error" in answer:
        raise NodeError(answer["error"])
    return answer


class Listener(socketserver.ThreadingTCPServer):
    """A server that answers signed requests. It can listen on an address that the node does not have yet."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: tuple[str, int], key: Callable[[], str], answer: Callable[[Json], Json]) -> None:
        self._key, self._answer, self._slots = key, answer, threading.Semaphore(_CONNECTIONS)
        super().__init__(address, socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        super().server_bind()

    def verify_request(self, request: object, client_address: object) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        try:
            with contextlib.suppress(OSError):
                self._converse(request)
        finally:
            self._slots.release()

    def _converse(self, connection: socket.socket) -> None:
        deadline, key = time.monotonic() + _HANDSHAKE_SECONDS, self._key()
        ours, theirs = _exchange_nonces(connection, deadline)
        request = _receive(connection, key, b"request" + theirs + ours, deadline)
        try:
            answer = self._answer(request)
        except (NodeError, OSError) as error:
            answer = {"error": str(error)}
        connection.settimeout(_HANDSHAKE_SECONDS)
        _send(connection, key, b"answer" + theirs + ours, answer)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
