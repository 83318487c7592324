"""The program of the unit gb10-router.

HAProxy checks the key and opens a connection for each request. The router reads that request, hands it back to HAProxy
with the name of a backend, and from then on only copies bytes both ways. So answers and websockets pass as they come, a
client that leaves ends its generation, and nothing is ever sent twice.
"""

import asyncio
import contextlib
import json
import os
import signal
import socket
from collections.abc import Iterable
from pathlib import Path

import h11

from ..gateway import haproxy_config
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import catalogue, model_field
from .catalogue import Model, Refused
from .exchange import Exchange
from .routes import Routes

SOCKET = Path("/run/gb10-router/router.sock")
_MAX_SEARCHES = 2  # of large bodies at once


class Router:
    def __init__(self) -> None:
        self._known, self._searches = Routes(), asyncio.Semaphore(_MAX_SEARCHES)
        self.open: set[asyncio.Task[None]] = set()

    async def _listing(self, exchange: Exchange, models: Iterable[Model]) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        for model in models:
            cards = await self._known.cards(model, exchange.header("authorization"))
            entries |= {each["id"]: each for each in catalogue.listing(model, cards) if each["id"] not in entries}
        return entries

    async def _list(self, exchange: Exchange, key: str, name: str) -> None:
        """Answer /v1/models, or /v1/models/NAME."""
        known = self._known.catalogue()
        if not name:
            entries = await self._listing(exchange, known.usable(key))
            return await exchange.answer(200, {"object": "list", "data": list(entries.values())})
        model = known.choose(key, name)
        entries = await self._listing(exchange, [model])
        await exchange.answer(200, entries.get(name) or entries[model.names[0]] | {"id": name}, model.name)

    async def _route(self, exchange: Exchange) -> None:
        await exchange.read()
        key, path = exchange.header("x-gb10-key"), exchange.path
        if exchange.reads and f"{path}/".startswith("/v1/models/"):
            return await self._list(exchange, key, path.removeprefix("/v1/models").strip("/"))
        if path.startswith("/metrics/") and (lead := path.removeprefix("/metrics/")):
            model = self._known.catalogue().choose(key, exchange.model_from_query_or_header, lead)
            backend = haproxy_config.metrics_backend(haproxy_config.qualified(Slot(model.slot), lead))
            return await exchange.forward_to_backend(model.name, backend)
        boundary = model_field.boundary_of(exchange.header("content-type"))
        asked, start, end = await exchange.body.model(boundary, self._searches) or ("", 0, 0)
        model = self._known.catalogue().choose(key, asked or exchange.model_from_query_or_header)
        if asked:
            name = catalogue.name_for_engine(
                model, asked, await self._known.cards(model, exchange.header("authorization"))
            )
            if name != asked:
                exchange.body.replace(start, end, (json.dumps(name) if boundary is None else name).encode())
        await exchange.forward_to_backend(model.name, haproxy_config.backend(model.slot))

    def accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
            task = asyncio.create_task(self._serve(listener.accept()[0]))
            self.open.add(task)
            task.add_done_callback(self.open.discard)

    async def _serve(self, client: socket.socket) -> None:
        client.setblocking(False)
        exchange = Exchange(client)
        with client, contextlib.closing(exchange.body), contextlib.suppress(OSError):
            try:
                await self._route(exchange)
                return
            except Refused as error:
                refusal = error
            except h11.RemoteProtocolError:
                refusal = Refused(400, "bad_request", "The request is not valid HTTP.")
            except TimeoutError:
                refusal = Refused(408, "request_timeout", "The request did not arrive in time.")
            await exchange.answer(refusal.status, refusal.body, refusal.model)


async def serve(path: Path) -> None:
    """Serve until SIGTERM, and then until the requests in flight have ended."""
    router, stop, loop = Router(), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    with socket.create_server(str(path), family=socket.AF_UNIX, backlog=4096) as listener:
        listener.setblocking(False)
        loop.add_reader(listener, router.accept, listener)
        if systemd := os.environ.get("NOTIFY_SOCKET"):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
                notifier.sendto(b"READY=1", systemd)
        await stop.wait()
        loop.remove_reader(listener)
    await asyncio.gather(*router.open, return_exceptions=True)


def run() -> int:
    asyncio.run(serve(SOCKET))
    return 0
