"""The client of the gateway's benchmark. It runs on the head, with the standard library only, and prints JSON."""

from __future__ import annotations

import http.client
import json
import socket
import sys
import time
from pathlib import Path

ETC = Path("/etc/gb10")
DEPLOYMENT = json.loads((ETC / "deployment.json").read_text())
MODEL, ENGINE = DEPLOYMENT["model"]["served_as"], DEPLOYMENT["engine"].removeprefix("http://")


class Client:
    """One connection, kept alive."""

    def __init__(self, address: str, key_file: str) -> None:
        self._connection = http.client.HTTPConnection(address, timeout=120)
        self._headers = {"Authorization": f"Bearer {(ETC / key_file).read_text()}", "Content-Type": "application/json"}

    def send(self, tokens: int) -> None:
        body = {"model": MODEL, "prompt": "Count.", "max_tokens": tokens, "ignore_eos": True, "stream": True}
        self._connection.request("POST", "/v1/completions", json.dumps(body).encode(), self._headers)
        # Else the engine may hold a token back until this side's delayed ACK, which would flatter the gateway.
        self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def first_token(self) -> http.client.HTTPResponse:
        response = self._connection.getresponse()
        if not (line := response.readline()).startswith(b"data: {"):
            raise RuntimeError(f"status {response.status}: {line!r}")
        return response

    def milliseconds(self) -> float:
        started = time.perf_counter()
        self.send(2)
        response = self.first_token()
        elapsed = time.perf_counter() - started
        response.read()
        return elapsed * 1000


def measure(samples: int) -> dict[str, list[float]]:
    public = f"{ENGINE.rpartition(':')[0]}:8000"
    clients = {"direct": Client(ENGINE, "engine-key"), "gateway": Client(public, "api-key")}
    times: dict[str, list[float]] = {name: [] for name in clients}
    for turn in range(samples):
        for name in sorted(clients, reverse=bool(turn % 2)):
            times[name].append(clients[name].milliseconds())
    return times


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
