"""Handle one request: read it, let it wait for its model and for its turn, and pass it on."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from aiohttp import ClientResponse, web

from ..gateway import demand, haproxy_config
from ..gateway.haproxy_config import qualified, server
from ..schema import api_routes
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import catalogue, fields, upstream
from .admission import Admission, Ticket
from .body import Body, Spool, require_within_limit
from .catalogue import Model
from .fields import Fields
from .ledger import Ledger, Record
from .meter import RUNNING_USAGE, EventMeter
from .refusals import Refused, too_many
from .routes import Routes
from .upstream import NotSent, Upstream

_ALL_WAITING, _ONE_KEYS_WAITING = 2048, 1536
_UPLOAD_IDLE_SECONDS = 300
_LISTING_SECONDS, _RESEND_SECONDS = 0.25, 0.25
_WORK = re.compile(f"({'|'.join(api_routes.WORK)})/?")
_TAKES_STREAM_OPTIONS = re.compile(f"({'|'.join(api_routes.WITH_STREAM_OPTIONS)})/?")


@dataclass
class Shared:
    """What all requests of a router have in common."""

    spool: Spool
    routes: Routes = field(default_factory=Routes)
    admission: Admission = field(default_factory=Admission)
    ledger: Ledger = field(default_factory=Ledger)
    upstream: Upstream = field(default_factory=Upstream)
    waiting: Counter[str] = field(default_factory=Counter)  # by key
    held: Counter[str] = field(default_factory=Counter)  # those of them that wait for a model, by its slot
    has_news: asyncio.Event = field(default_factory=asyncio.Event)  # a request has begun to wait for a model


class Exchange:
    def __init__(self, shared: Shared, request: web.BaseRequest, record: Record, body: Body) -> None:
        self._shared, self._routes, self._request, self._record = shared, shared.routes, request, record
        self._key, self._body, self._fields = record.key, body, Fields({})
        is_websocket = upstream.is_websocket(request)
        self._waits = is_websocket or request.method == "POST"
        self._is_work = is_websocket or (self._waits and bool(_WORK.fullmatch(request.path)))
        self._unready_since: float | None = None

    @property
    def _named(self) -> str:
        """Return the model that the body names, or else the query, or else the header X-Model."""
        request = self._request
        return self._fields.model or request.query.getall("model", [request.headers.get("X-Model", "")])[-1]

    async def _read_body(self) -> None:
        request = self._request
        require_within_limit(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            while not request.content.at_eof():
                if not (data := request.content.read_nowait()):
                    data = await asyncio.wait_for(request.content.readany(), _UPLOAD_IDLE_SECONDS)
                await self._body.add(data)
        except TimeoutError:
            raise Refused(408, "request_timeout", "The request did not arrive in time.") from None
        try:
            self._fields = await self._body.parse(request.headers.get("Content-Type", ""))
        except Refused:
            if not self._routes.catalogue().passes_anything(self._key):
                raise

    async def _list(self, name: str) -> web.Response:
        """Answer /v1/models, or /v1/models/NAME."""
        known, authorization = await self._routes.refresh(), self._request.headers.get("Authorization", "")
        models = [known.choose(self._key, name)] if name else known.allowed(self._key)
        if (name or len(known.models) == 1) and models and not models[0].is_available:
            raise known.refusal(self._key, models[0], models[0].obstacle)
        models = [model for model in models if not model.obstacle or name or len(known.models) == 1]
        cards = await asyncio.gather(*(self._routes.cards(each, authorization, _LISTING_SECONDS) for each in models))
        listed = [entry for each in zip(models, cards, strict=True) for entry in catalogue.listing(*each)]
        entries: dict[str, Json] = {}
        for entry in listed:
            entries.setdefault(entry["id"], entry)
        if name and name not in entries and not catalogue.is_own_name(models[0], name):
            raise Refused(404, "model_not_found", f"The model `{name}` does not exist.")
        self._record.status, self._record.end, self._record.model = 200, "complete", models[0].name if name else ""
        document = (
            entries.get(name, listed[0] | {"id": name}) if name else {"object": "list", "data": [*entries.values()]}
        )
        return json_answer(self._record, document)

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        waiting, began = self._shared.waiting, time.monotonic()
        if waiting.total() >= _ALL_WAITING or waiting[self._key] >= _ONE_KEYS_WAITING:
            raise too_many("Too many requests are waiting.")
        waiting[self._key] += 1
        try:
            yield
        finally:
            waiting[self._key] -= 1
            self._record.queued += time.monotonic() - began

    def _choose(self) -> Model:
        known = self._routes.catalogue()
        self._record.model = (model := known.choose(self._key, self._named)).name
        if self._is_work:
            self._shared.ledger.require_tokens_left(self._key, known.limits.get(self._key, {}).get("tokens_per_day"))
        return model

    async def _hold(self, model: Model, at_most: float | None = None) -> None:
        """Wait until anything changes about the models, or refuse the request if waiting is in vain."""
        known, now = self._routes.catalogue(), time.monotonic()
        if model not in known.models:  # it has changed already
            return
        self._unready_since = self._unready_since or now
        left = self._unready_since + known.wait * self._waits - now
        if model.obstacle:
            raise known.refusal(self._key, model, model.obstacle)
        if model.is_unloaded and self._waits:
            demand.show(Slot(model.slot), "wanted")  # also for a request that may not wait, so that its retry succeeds
        if left <= 0:
            raise known.refusal(self._key, model, "is not ready. Try again shortly")
        self._shared.held[model.slot] += 1
        self._shared.has_news.set()
        try:
            with self._waiting(), contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left, at_most or left)):
                    await self._routes.changed.wait()
        finally:
            self._shared.held[model.slot] -= 1

    @contextlib.asynccontextmanager
    async def _turn(self, model: Model) -> AsyncIterator[Ticket]:
        """Wait for a place in the engine, and keep it for the block. Without a `lead`, the model has gone meanwhile."""
        called = asyncio.Event()
        ticket, admission = Ticket(self._key, model.slot, self._fields, called.set), self._shared.admission
        admission.enter(ticket, known := self._routes.catalogue())
        try:
            if not called.is_set():
                with self._waiting():
                    await called.wait()
                self._unready_since = None
                self._choose()  # the key may have used up its tokens or lost the model
            yield ticket
        finally:
            demand.show(Slot(model.slot), "used")
            with contextlib.suppress(Refused):
                known = self._routes.catalogue()
            admission.leave(ticket, known)

    @property
    def _asked_of_stream(self) -> dict[str, object] | None:
        """Return the client's stream_options, if the router has to add to them."""
        adds = self._fields.streams and _TAKES_STREAM_OPTIONS.fullmatch(self._request.path)
        return self._fields.stream_options if adds else None

    async def _edit_body(self, model: Model, ticket: Ticket | None) -> None:
        asked, values = self._fields.model, dict[str, object]()
        if catalogue.is_own_name(model, asked) and asked:
            cards = await self._routes.cards(model, self._request.headers.get("Authorization", ""))
            values |= {} if (name := catalogue.name_for_engine(model, asked, cards)) == asked else {"model": name}
        if (options := self._asked_of_stream) is not None:
            values["stream_options"] = options | RUNNING_USAGE
        if ticket and "priority" in self._fields.spans:  # some routes ignore the header
            values["priority"] = ticket.priority
        self._body.edit(self._fields, values)

    def _note_answer(self, model: Model, ticket: Ticket | None, answer: ClientResponse) -> None:
        record, leads = self._record, {server(qualified(Slot(model.slot), lead)): lead for lead in model.replicas}
        record.replica = leads.get(answer.headers.get(upstream.REPLICA, ""), "")
        record.is_use = bool(ticket) and answer.ok
        if ticket and record.replica:
            self._shared.admission.move(ticket, record.replica)
        if record.is_use and answer.content_type == "text/event-stream":
            record.meter = EventMeter(self._asked_of_stream, self._fields.prompt_estimate)
        if not ticket and self._waits:  # it may have loaded an adapter
            self._routes.forget_cards(model)

    async def _forward(self, model: Model, backend: str, ticket: Ticket | None = None) -> web.StreamResponse:
        record, headers = self._record, {"X-Gb10-Backend": backend, "X-Request-Id": self._record.id}
        if ticket and ticket.lead is not None:
            headers[upstream.REPLICA] = server(qualified(Slot(model.slot), ticket.lead))
            headers["X-Vllm-Priority"] = str(ticket.priority)
        await self._edit_body(model, ticket)
        record.is_use = bool(ticket)  # if the client leaves before the answer, the model has worked all the same
        try:
            if upstream.is_websocket(self._request):
                return await self._shared.upstream.tunnel(self._request, headers, record)
            answer = await self._shared.upstream.send(self._request, self._body, headers)
        except (NotSent, Refused):
            record.is_use = False
            raise
        with contextlib.closing(answer):
            self._note_answer(model, ticket, answer)
            self._body.close()
            response = await upstream.pass_on(self._request, answer, record)
        if ticket:
            self._shared.admission.remember(ticket, fields.conversation_id(record.meter.response_id))
        return response

    async def _to_a_replica(self) -> web.StreamResponse:
        if not (model := self._choose()).ready:
            await self._routes.refresh()
            model = self._choose()
        while True:
            try:
                if not model.ready:
                    await self._hold(model)
                elif not self._is_work:
                    return await self._forward(model, haproxy_config.backend(model.slot))
                else:
                    async with self._turn(model) as ticket:
                        if ticket.lead is not None:
                            return await self._forward(model, haproxy_config.backend(model.slot), ticket)
            except NotSent:  # HAProxy knows more than the catalogue
                await self._routes.refresh()
                if (again := self._choose()).slot == model.slot and again.ready:
                    await self._hold(again, _RESEND_SECONDS)
            model = self._choose()

    async def _metrics(self, lead: str) -> web.StreamResponse:
        known = self._routes.catalogue()
        self._record.model = (model := known.choose(self._key, self._named, lead)).name
        try:
            return await self._forward(model, haproxy_config.metrics_backend(qualified(Slot(model.slot), lead)))
        except NotSent:
            raise known.refusal(self._key, model, "is not ready. Try again shortly") from None

    async def answer(self) -> web.StreamResponse:
        await self._read_body()
        path = self._request.path
        if self._request.method in ("GET", "HEAD") and f"{path}/".startswith("/v1/models/"):
            return await self._list(path.removeprefix("/v1/models").strip("/"))
        if path.startswith("/metrics/") and (lead := path.removeprefix("/metrics/")):
            return await self._metrics(lead)
        return await self._to_a_replica()


def json_answer(record: Record, document: object, headers: dict[str, str] | None = None) -> web.Response:
    own = upstream.own_headers(record) | {"Access-Control-Allow-Origin": "*"}
    return web.json_response(document, status=record.status, headers=own | (headers or {}))
