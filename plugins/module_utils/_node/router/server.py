"""The router's HTTP server. HAProxy has checked each request's key, and names it in a header."""

import asyncio
import contextlib
import re
import secrets
import socket
from pathlib import Path

from aiohttp import web

from ..base.errors import NodeError
from ..gateway import demand
from ..schema.slots import Slot
from .body import Body, Spool
from .exchange import Exchange, Shared, json_answer
from .ledger import Record
from .refusals import Refused

_LONGEST_LINE = 2**15  # HAProxy lets less through
_IDLE_SECONDS = 3600  # HAProxy closes an idle connection long before, so it sends no request into a closing one
_READ_AHEAD, _LARGEST_READ = 2**14, 2**16  # bytes of a body, which each of thousands of connections may have in memory
_SAVE_SECONDS, _HURRIED_SECONDS = 0.5, 0.1
_PLAIN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class _Server(web.Server):
    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        transport.max_size = _LARGEST_READ  # type: ignore[attr-defined]
        super().connection_made(handler, transport)


class Router:
    def __init__(self, folder: Path, ended: asyncio.Event) -> None:
        self._shared, self._ended = Shared(Spool(folder)), ended

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (key := request.headers.get("X-Gb10-Key")) is None:  # HAProxy's health check
            return web.Response()
        given = request.headers.get("X-Request-Id", "")
        record = Record(
            id=given if _PLAIN_ID.fullmatch(given) else secrets.token_hex(16),
            client=request.headers.get("X-Gb10-Client", ""),
            key=key,
            method=request.method,
            path=request.raw_path.partition("?")[0],
            is_last=self._ended.is_set(),
        )
        try:
            with contextlib.closing(Body(self._shared.spool, key)) as body:
                return await Exchange(self._shared, request, record, body).answer()
        except Refused as refusal:
            record.status, record.end, record.model = refusal.status, refusal.code, refusal.model or record.model
            return json_answer(record, refusal.body, refusal.headers)
        except ConnectionError:
            raise asyncio.CancelledError from None  # as aiohttp does if it is the first to see that the client has left
        except Exception:
            record.status, record.end = 500, "internal_error"
            raise
        finally:
            self._shared.ledger.close(record)

    async def _follow_models(self) -> None:
        """Keep the catalogue fresh, more often while a request waits for a model, and show what is in demand."""
        shared = self._shared
        while True:
            with contextlib.suppress(Refused, NodeError, OSError):
                shared.admission.dispatch(known := await shared.routes.refresh())
                for model in known.models:
                    if shared.held[model.slot] and model.is_unloaded:
                        demand.show(Slot(model.slot), "wanted")
                    if model.slot in shared.admission.busy_slots():
                        demand.show(Slot(model.slot), "used")
            await asyncio.sleep(_HURRIED_SECONDS)
            shared.has_news.clear()
            if not shared.held.total():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(shared.has_news.wait(), demand.RENEWAL_SECONDS - _HURRIED_SECONDS)

    async def _save(self) -> None:
        has_quotas = False
        with contextlib.suppress(Refused, NodeError, OSError):
            has_quotas = any("tokens_per_day" in each for each in self._shared.routes.catalogue().limits.values())
        await self._shared.ledger.save(has_quotas)

    async def serve(self, listener: socket.socket) -> None:
        """Serve until `ended` is set, and then until HAProxy has closed the connections that it has."""
        handlers = _Server(
            self.handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            keepalive_timeout=_IDLE_SECONDS,
            read_bufsize=_READ_AHEAD,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_LINE,
        )
        loop, accepts = asyncio.get_running_loop(), True
        server = await loop.create_server(handlers, sock=listener, backlog=4096)
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._follow_models())
            while accepts or handlers.connections:
                if accepts and self._ended.is_set():
                    accepts = not loop.remove_reader(listener)  # closing now would drop one that was just accepted
                await asyncio.sleep(_SAVE_SECONDS)
                if not accepts:
                    server.close()
                await self._save()
            following.cancel()
        await self._save()
        await self._shared.upstream.close()
