"""Messages between the head and everyone else: one JSON object a line, the first with the token."""

import json
import os
import socket
import threading
from pathlib import Path
from typing import Any

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0

Message = dict[str, Any]


class AuthenticationError(Exception):
    """The token is missing or is not the head's."""


class Channel:
    """One connection, which any thread may send on."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        self._connection = connection
        self._lines = connection.makefile("rb")
        self._sending = threading.Lock()

    def send(self, **message: object) -> None:
        with self._sending:
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection was closed")
        return dict(json.loads(line))

    def close(self) -> None:
        self._lines.close()
        self._connection.close()


def token() -> str:
    """Return this process's token. As in Ray, one is needed unless authentication is turned off."""
    if os.environ.get("RAY_AUTH_MODE") == "disabled":
        return ""
    if value := os.environ.get("RAY_AUTH_TOKEN"):
        return value
    path = os.environ.get("RAY_AUTH_TOKEN_PATH") or os.path.expanduser("~/.ray/auth_token")
    try:
        return Path(path).read_text().strip()
    except OSError as error:
        raise AuthenticationError(f"Token authentication is enabled but no token was found: {error}") from error


def connect(address: str, **message: object) -> tuple[Channel, Message]:
    """Send the head a first message; return the open channel and the answer."""
    host, _, port = address.rpartition(":")
    secret = token()
    try:
        channel = Channel(socket.create_connection((host, int(port)), timeout=5))
        channel.send(token=secret, **message)
        answer = channel.receive()
    except OSError as error:
        raise ConnectionError(f"Failed to connect to the Ray cluster at {address}: {error}") from error
    if answer.get("denied"):
        channel.close()
        raise AuthenticationError("Authentication failed: the token does not match the cluster's.")
    return channel, answer


def request(address: str, **message: object) -> Message:
    """Ask the head one thing."""
    channel, answer = connect(address, **message)
    channel.close()
    return answer
