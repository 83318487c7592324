"""Pass a request back to HAProxy, which sends it to a replica, and pass the answer on as it comes."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from urllib.parse import quote

import aiohttp
from aiohttp import ClientResponse, ClientWebSocketResponse, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from ..gateway import routing
from .body import LIMIT, Body
from .ledger import Record
from .meter import EventMeter
from .refusals import Refused

REPLICA = "X-Gb10-Replica"  # to HAProxy, the server that it is to prefer; from it, the one that has answered
_NOT_PASSED_ON = ("connection", "keep-alive", "upgrade", "transfer-encoding", "expect", "sec-websocket-", "x-gb10-")
_OUTDATED = 421  # from an HAProxy process that a reload has replaced
Websocket = web.WebSocketResponse | ClientWebSocketResponse


class NotSent(Exception):
    """No replica has seen the request, so it can be sent again."""


def _passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Return the headers that are not about one connection. aiohttp writes only valid UTF-8."""
    kept = ((name, value) for name, value in headers.items() if not name.lower().startswith(_NOT_PASSED_ON))
    return CIMultiDict((name, value.encode(errors="replace").decode()) for name, value in kept)


def own_headers(record: Record) -> dict[str, str]:
    own = {"X-Request-Id": record.id} | ({"Connection": "close"} if record.is_last else {})
    return own | ({"X-Gb10-Model": quote(record.model, "/:@+")} if record.model else {})


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def _relay(source: Websocket, target: Websocket, read: Callable[[bytes], None]) -> None:
    with contextlib.suppress(ConnectionError):
        async for message in source:
            if message.type is WSMsgType.TEXT:
                read(message.data.encode())
                await target.send_str(message.data)
            elif message.type is WSMsgType.BINARY:
                await target.send_bytes(message.data)
    await target.close(code=source.close_code or 1000)


class Upstream:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(str(routing.PLACES.sockets / "routed.sock"), limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
        )

    async def close(self) -> None:
        await self._session.close()

    @staticmethod
    def _addressed(request: web.BaseRequest, extra: Mapping[str, str]) -> tuple[URL, CIMultiDict[str]]:
        headers = _passed_on(request.headers)
        headers.popall("Content-Length", None)
        headers.update(extra)
        return URL(f"http://gateway{request.raw_path}", encoded=True), headers

    async def send(self, request: web.BaseRequest, body: Body, extra: Mapping[str, str]) -> ClientResponse:
        """Send a request with `extra` headers, and return its answer as soon as that has begun."""
        url, headers = self._addressed(request, {**extra, "Content-Length": str(len(body))} if len(body) else extra)
        while True:
            try:
                answer = await self._session.request(
                    request.method, url, headers=headers, data=body.content() or None, allow_redirects=False
                )
            except aiohttp.ClientConnectorError:
                raise NotSent from None
            except aiohttp.ClientError:
                raise Refused(502, "bad_gateway", "The model server broke off before it answered.") from None
            if REPLICA in answer.headers or answer.status not in (503, _OUTDATED):
                return answer
            answer.close()
            if answer.status != _OUTDATED:
                raise NotSent

    async def tunnel(self, request: web.BaseRequest, extra: Mapping[str, str], record: Record) -> web.StreamResponse:
        """Join the client's websocket to a replica's, until either closes."""
        url, headers = self._addressed(request, extra)
        offered = [each.strip() for each in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if each]
        try:
            engine = await self._session.ws_connect(url, headers=headers, protocols=offered, max_msg_size=LIMIT)
        except aiohttp.ClientError as error:
            status = error.status if isinstance(error, aiohttp.WSServerHandshakeError) else 503
            if status in (503, _OUTDATED):
                raise NotSent from None
            raise Refused(status if status >= 400 else 502, "bad_gateway", "The model refuses the websocket.") from None
        client = web.WebSocketResponse(protocols=[*filter(None, [engine.protocol])], compress=False, max_msg_size=LIMIT)
        client.headers.update(own_headers(record))
        try:
            await client.prepare(request)
            record.status, record.end = 101, "complete"
            await asyncio.gather(
                _relay(client, engine, lambda _: None), _relay(engine, client, record.meter.add_message)
            )
        finally:
            await engine.close()
        return client


async def pass_on(request: web.BaseRequest, answer: ClientResponse, record: Record) -> web.StreamResponse:
    """Give the client an answer, through the record's meter. One that breaks off does so for the client too."""
    response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=_passed_on(answer.headers))
    response.headers.update(own_headers(record))
    if isinstance(record.meter, EventMeter):  # it may take bytes out
        response.headers.popall("Content-Length", None)
    record.status = answer.status
    await response.prepare(request)
    while True:
        try:
            data = await answer.content.readany()
        except aiohttp.ClientError:
            record.end = "engine_broke_off"
            await response.write(record.meter.end())
            if request.transport:
                request.transport.close()
            return response
        data = record.meter.feed(data)
        if answer.content.at_eof():
            record.end = "complete"
            await response.write_eof(data + record.meter.end())
            return response
        if data:
            await response.write(data)
