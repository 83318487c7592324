"""Load and cache the routes and the gateway's replicas from their files, and the model names from each engine."""

import asyncio
import http.client
import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

from ..base.store import read_json
from ..gateway import routing
from ..schema.json_values import Json
from ..schema.slots import Slot
from .catalogue import Catalogue, Model, Refused

Cards = Mapping[str, Json]  # the entries of an engine's /v1/models, by id
_REQUEST_SECONDS, _RETRY_SECONDS = 2, 10


def _mtime_ns(folder: Path) -> int:
    try:
        return folder.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


def _model(entry: Json) -> Model:
    slot = Slot(entry["slot"])
    replicas, held = routing.addresses(slot), routing.held_since(slot)
    return Model(**entry, replicas=replicas, held=replicas.keys() <= held.keys())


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
    """A cache that expires when the gateway's files change.

    An engine's names change only in a rollout, which ends by writing the gateway's holds.
    """

    def __init__(self) -> None:
        self._stamps: list[int] = []
        self._catalogue: Catalogue | None = None
        self._asked: dict[str, asyncio.Task[tuple[Cards, float]]] = {}

    def catalogue(self) -> Catalogue:
        places = routing.PLACES
        stamps = [_mtime_ns(places.etc), _mtime_ns(places.holds)]
        if stamps != self._stamps or not self._catalogue:
            if not (routes := read_json(places.routes)):
                raise Refused(503, "service_unavailable", "The gateway has no routes. Its owner has to run site.yml.")
            self._catalogue, self._asked = Catalogue(list(map(_model, routes["models"])), routes["keys"]), {}
            # Modification times are coarse, so do not trust a recent one: a second change could get the same time.
            self._stamps = stamps if all(time.time_ns() - stamp > 10**8 for stamp in stamps) else []
        return self._catalogue

    async def cards(self, model: Model, authorization: str) -> Cards:
        """Return the /v1/models entries that all of a model's responding replicas have."""
        task = self._asked.get(model.slot)
        if not task or (task.done() and task.result()[1] < time.monotonic()):
            task = self._asked[model.slot] = asyncio.create_task(self._gather(model, authorization))
        return (task.result() if task.done() else await asyncio.shield(task))[0]

    async def _gather(self, model: Model, authorization: str) -> tuple[Cards, float]:
        """Ask the replicas, and return their common entries and the time at which those expire."""
        answers = await asyncio.gather(
            *(asyncio.to_thread(_fetch_cards, at, authorization) for at in model.replicas.values())
        )
        given = [cards for cards in answers if cards is not None]
        common = {name: card for cards in given for name, card in cards.items() if all(name in each for each in given)}
        valid_for = math.inf if len(given) == len(answers) else _RETRY_SECONDS if given else 0
        return common, time.monotonic() + valid_for
