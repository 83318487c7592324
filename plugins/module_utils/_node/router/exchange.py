"""Handle one request from HAProxy: read it, then either answer it or pass it back to a backend."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import parse_qs, unquote

import h11

from ..gateway import routing
from ..schema.json_values import Json
from .body import Body, require_within_limit
from .catalogue import Refused

_GATEWAY_SOCKET = str(routing.PLACES.sockets / "routed.sock")
_CHUNK_BYTES = 64 * 2**10
_UPLOAD_IDLE_SECONDS = 300
_LINGER_SECONDS = 5
_NOT_PASSED_ON = (b"content-length", b"transfer-encoding", b"expect", b"x-gb10-")
Headers = list[tuple[bytes, bytes]]


async def _copy_until_full(source: socket.socket, target: socket.socket) -> bytes:
    """Copy bytes as they come. Return those that the target had no room for, or none once a side has closed.

    The copying runs in the event loop's own callback, which is quicker than waking a task for each token.
    """
    loop = asyncio.get_running_loop()
    rest: asyncio.Future[bytes] = loop.create_future()

    def forward() -> None:
        if rest.done():
            return
        try:
            data, sent = source.recv(_CHUNK_BYTES), 0
            with contextlib.suppress(BlockingIOError):
                sent = target.send(data)
        except BlockingIOError:
            return
        except OSError:
            data, sent = b"", 0
        if sent < len(data) or not data:
            rest.set_result(data[sent:])

    loop.add_reader(source.fileno(), forward)
    try:
        return await rest
    finally:
        loop.remove_reader(source.fileno())


async def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while rest := await _copy_until_full(source, target):
            await asyncio.get_running_loop().sock_sendall(target, rest)


class Exchange:
    """One connection from HAProxy, with its one request. It is a plain socket, since asyncio's streams are slower."""

    def __init__(self, client: socket.socket) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=2 * _CHUNK_BYTES)
        self._method = self._target = b""
        self._headers: Headers = []
        self._by_name: dict[bytes, bytes] = {}
        self.body = Body()

    async def _receive(self) -> bytes:
        try:
            return self._client.recv(_CHUNK_BYTES)
        except BlockingIOError:
            async with asyncio.timeout(_UPLOAD_IDLE_SECONDS):
                return await self._loop.sock_recv(self._client, _CHUNK_BYTES)

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._receive())
        return event

    async def read(self) -> None:
        if not isinstance(request := await self._next(), h11.Request):
            raise ConnectionError("no request came")
        self._method, self._target, self._headers = request.method, request.target, list(request.headers)
        self._by_name = dict(reversed(self._headers))
        require_within_limit(int(self.header("content-length") or 0))
        if self._http.they_are_waiting_for_100_continue:
            await self._loop.sock_sendall(self._client, b"HTTP/1.1 100 Continue\r\n\r\n")
        while isinstance(event := await self._next(), h11.Data):
            self.body.add(event.data)
            if len(self.body) > _CHUNK_BYTES:  # yield, or a fast upload would keep other streams waiting
                await asyncio.sleep(0)

    def header(self, name: str) -> str:
        return self._by_name.get(name.encode(), b"").decode("latin-1")

    @property
    def reads(self) -> bool:
        return self._method in (b"GET", b"HEAD")

    @property
    def path(self) -> str:
        return unquote(self._target.partition(b"?")[0].decode())

    @property
    def model_from_query_or_header(self) -> str:
        """Return the model that the query names, or else the one in the header X-Model."""
        return parse_qs(self._target.partition(b"?")[2].decode()).get("model", [self.header("x-model")])[-1]

    async def answer(self, status: int, document: Json, model: str = "") -> None:
        body = json.dumps(document).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body), "Connection": "close"}
        headers |= {"Access-Control-Allow-Origin": "*"} | ({"X-Gb10-Model": model} if model else {})
        headers |= {"Retry-After": 5} if status == 503 else {}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        text = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{head}\r\n".encode()
        await self._loop.sock_sendall(self._client, text if self._method == b"HEAD" else text + body)
        # Closing on a body that is still arriving would reset the connection before the answer is read.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._receive():
                    await asyncio.sleep(0)

    def _request(self, model: str, backend: str) -> Iterable[bytes]:
        kept = [(name, value) for name, value in self._headers if not name.startswith(_NOT_PASSED_ON)]
        kept += [(b"x-gb10-model", model.encode()), (b"x-gb10-backend", backend.encode())]
        if len(self.body) or not self.reads:
            kept.append((b"content-length", b"%d" % len(self.body)))
        lines = [b"%s %s HTTP/1.1" % (self._method, self._target), *(b"%s: %s" % header for header in kept)]
        pieces = self.body.pieces()
        yield b"\r\n".join(lines) + b"\r\n\r\n" + next(pieces, b"")
        yield from pieces
        yield from filter(None, [self._http.trailing_data[0]])

    async def forward_to_backend(self, model: str, backend: str) -> None:
        """Give the request to a backend of HAProxy's, and copy bytes both ways until either side closes."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as gateway:
            if gateway.connect_ex(_GATEWAY_SOCKET):
                raise Refused(503, "service_unavailable", "The gateway is restarting. Try again shortly.", model)
            copies = [(gateway, self._client)]
            with contextlib.suppress(OSError):  # HAProxy may answer and close without reading it all
                for piece in self._request(model, backend):
                    await self._loop.sock_sendall(gateway, piece)
                    if len(piece) == _CHUNK_BYTES:
                        await asyncio.sleep(0)
                copies.append((self._client, gateway))
            self.body.close()
            tasks = [asyncio.create_task(_copy(*ends)) for ends in copies]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
