"""Just enough HTTP/1.1: keep-alive, server-sent events, and dropping the work of a client that left."""

import asyncio
import json
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus


@dataclass
class Exchange:
    """One request and the means to answer it."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    writer: asyncio.StreamWriter

    def send(self, status: int, text: str = "", content_type: str = "text/plain; charset=utf-8") -> None:
        body = text.encode()
        head = _head(status, content_type, f"content-length: {len(body)}")
        self.writer.write(head if self.method == "HEAD" else head + body)

    def send_json(self, status: int, document: object) -> None:
        self.send(status, json.dumps(document), "application/json")

    def start_events(self) -> None:
        self.writer.write(_head(200, "text/event-stream; charset=utf-8", "transfer-encoding: chunked"))

    async def send_event(self, document: object) -> None:
        self.writer.write(_chunk(f"data: {json.dumps(document)}\n\n"))
        await self.writer.drain()

    def end_events(self) -> None:
        self.writer.write(_chunk("data: [DONE]\n\n") + _chunk(""))


Handler = Callable[[Exchange], Coroutine[None, None, None]]


async def serve_connection(handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer one client's requests in turn."""
    # Reading the next request while answering this one is how a closed connection is noticed.
    reading = asyncio.create_task(_read(reader, writer))
    try:
        with suppress(OSError, asyncio.CancelledError):
            while exchange := await reading:
                reading = asyncio.create_task(_read(reader, writer))
                answering = asyncio.create_task(handler(exchange))
                await asyncio.wait([reading, answering], return_when=asyncio.FIRST_COMPLETED)
                if reading.done() and reading.result() is None:
                    answering.cancel()
                await answering
                if exchange.headers.get("connection", "").lower() == "close":
                    break
    finally:
        reading.cancel()
        writer.close()


async def _read(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Exchange | None:
    try:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        method, target, protocol = first.split()
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if protocol == "HTTP/1.0":
            headers["connection"] = "close"
        if headers.get("expect", "").lower() == "100-continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await reader.readexactly(int(headers.get("content-length", "0")))
        if headers.get("transfer-encoding", "").lower() == "chunked":
            while size := int(await reader.readline(), 16):
                body += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        return None
    return Exchange(method, target.partition("?")[0], headers, body, writer)


def _head(status: int, content_type: str, framing: str) -> bytes:
    headers = f"content-type: {content_type}\r\nx-lab-node: {socket.gethostname()}\r\n{framing}"
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{headers}\r\n\r\n".encode()


def _chunk(text: str) -> bytes:
    return b"%x\r\n%s\r\n" % (len(text.encode()), text.encode())
