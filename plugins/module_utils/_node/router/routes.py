"""Keep the catalogue up to date from the gateway's files and from HAProxy, and ask each engine for its names."""

import asyncio
import contextlib
import http.client
import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

from ..base import run_lock
from ..base.errors import NodeError
from ..base.store import read_json
from ..gateway import demand, haproxy_control, routing
from ..gateway.haproxy_config import qualified, server
from ..schema.json_values import Json
from ..schema.slots import Slot
from .catalogue import Catalogue, Model
from .refusals import Refused, unavailable

Cards = Mapping[str, Json]  # the entries of an engine's /v1/models, by id
_REQUEST_SECONDS, _RETRY_SECONDS = 2, 10
_TRUSTED_SECONDS = 0.001  # so that one request looks at the files once
_CHANGE_SECONDS = 3  # after a hold, until the outlook tells what follows
_REBOOT_SECONDS = 300  # for which a node that has gone may merely be booting
_OBSTACLES = {
    "stopped": "is stopped",
    "gave_up": "has failed, and the watchdog has given it up",
    "away": "needs a node or a cable that is away",
}


def _mtime_ns(folder: Path) -> int:
    try:
        return folder.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


def _fetch_cards(address: str, authorization: str) -> Cards | None:
    connection = http.client.HTTPConnection(address, timeout=_REQUEST_SECONDS)
    try:
        connection.request("GET", "/v1/models", headers={"Authorization": authorization})
        return {card["id"]: card for card in json.load(connection.getresponse())["data"]}
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return None
    finally:
        connection.close()


class Routes:
    """A cache that expires when the gateway's files change, and at each `refresh`.

    An engine's names change only in a rollout, which ends by writing the gateway's holds.
    """

    def __init__(self) -> None:
        self._stamps: list[int] = []
        self._checked_at = 0.0
        self._catalogue: Catalogue | None = None
        self._down: set[str] = set()  # the servers that HAProxy does not use
        self._changing_until: dict[str, float] = {}
        self._away_since: dict[str, float] = {}
        self._asked: dict[str, asyncio.Task[tuple[Cards, float]]] = {}
        self._polling: asyncio.Task[None] | None = None
        self.changed = asyncio.Event()  # it is set and cleared at once

    def _expected(self, slot: Slot, state: str, is_ready: bool) -> str:
        """Return a model's outlook, in which a node that has only just gone counts as booting."""
        now = time.monotonic()
        if state != "away" or is_ready or slot.name not in self._away_since:
            self._away_since[slot.name] = now
        return "starting" if state == "away" and now - self._away_since[slot.name] < _REBOOT_SECONDS else state

    def _is_changing(self, slot: Slot, is_held: bool) -> bool:
        if is_held and run_lock.holder():
            self._changing_until[slot.name] = time.monotonic() + _CHANGE_SECONDS
        return time.monotonic() < self._changing_until.get(slot.name, 0)

    def _model(self, entry: Json, plan: Json, outlook: Mapping[str, str]) -> Model:
        slot, on_request = Slot(entry["slot"]), bool(plan.get("on_request"))
        replicas, held = routing.addresses(slot), routing.held_since(slot)
        ready = [lead for lead in replicas if lead not in held and server(qualified(slot, lead)) not in self._down]
        state = self._expected(slot, outlook.get(slot.name) or ("away" if replicas else "idle"), bool(ready))
        obstacle = _OBSTACLES.get("stopped" if state == "idle" and not on_request else state, "")
        obstacle = "" if self._is_changing(slot, bool(held)) else obstacle
        is_unloaded = on_request and not ready and (state == "idle" or replicas.keys() <= held.keys())
        return Model(
            **entry,
            replicas=replicas,
            ready=ready,
            obstacle=obstacle or (demand.refusal(slot) if is_unloaded else ""),
            is_unloaded=is_unloaded,
            places=plan.get("places", Model.places),
        )

    def _load(self) -> Catalogue:
        files = (routing.PLACES.routes, routing.PLACES.replicas)
        if self._catalogue and any(read_json(path) is None and path.exists() for path in files):
            return self._catalogue  # as HAProxy does, go on with what was read before the damage
        if not (routes := read_json(routing.PLACES.routes)):
            raise unavailable("The gateway has no routes. Its owner has to run site.yml.")
        plans, outlook = routes.get("slots", {}), demand.outlook()
        models = [self._model(entry, plans.get(entry["slot"], {}), outlook) for entry in routes["models"]]
        before, self._catalogue = (
            self._catalogue,
            Catalogue(models, routes["keys"], routes.get("limits", {}), routes.get("wait", 0)),
        )
        if self._catalogue != before:
            self._asked = {}
            self.changed.set()
            self.changed.clear()
        return self._catalogue

    def catalogue(self) -> Catalogue:
        if self._catalogue and time.monotonic() < self._checked_at + _TRUSTED_SECONDS:
            return self._catalogue
        self._checked_at = time.monotonic()
        stamps = [_mtime_ns(routing.PLACES.etc), _mtime_ns(routing.PLACES.holds)]
        if stamps == self._stamps and self._catalogue:
            return self._catalogue
        # Modification times are coarse, so do not trust a recent one: a second change could get the same time.
        self._stamps = stamps if all(time.time_ns() - stamp > 10**8 for stamp in stamps) else []
        self._asked = {}
        return self._load()

    async def _poll(self) -> None:
        with contextlib.suppress(NodeError):
            table = await asyncio.to_thread(haproxy_control.Master(routing.PLACES.master).current)
            self._down = {name for name, row in (table or {}).items() if not haproxy_control.is_up(row)}
        with contextlib.suppress(Refused):
            self._load()

    async def refresh(self) -> Catalogue:
        """Return the catalogue, with HAProxy's present view of the replicas and the cluster's outlook."""
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        await asyncio.shield(self._polling)
        return self.catalogue()

    async def cards(self, model: Model, authorization: str, seconds: float | None = None) -> Cards:
        """Return the /v1/models entries that all of a model's ready replicas have; none if they take over `seconds`."""
        task = self._asked.get(model.slot)
        if not task or (task.done() and task.result()[1] < time.monotonic()):
            task = self._asked[model.slot] = asyncio.create_task(self._gather(model, authorization))
        if not task.done():
            await asyncio.wait([task], timeout=seconds)
        return task.result()[0] if task.done() else {}

    async def _gather(self, model: Model, authorization: str) -> tuple[Cards, float]:
        """Ask the replicas, and return their common entries and the time at which those expire."""
        answers = await asyncio.gather(
            *(asyncio.to_thread(_fetch_cards, model.replicas[lead], authorization) for lead in model.ready)
        )
        given = [cards for cards in answers if cards is not None]
        common = {name: card for cards in given for name, card in cards.items() if all(name in each for each in given)}
        valid_for = math.inf if len(given) == len(answers) else _RETRY_SECONDS if given else 0
        return common, time.monotonic() + valid_for

    def forget_cards(self, model: Model) -> None:
        self._asked.pop(model.slot, None)
