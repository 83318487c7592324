"""The program of the unit gb10-watchdog. It reads the deployment in every round, and so follows each switch."""

from __future__ import annotations

import time
from typing import NoReturn

from ..errors import NodeError
from ..store import Json, read_json, write_json
from . import channel, holds, member, places, setup
from .lead import Lead


class _Watchdog:
    def __init__(self, settings: Json) -> None:
        self._settings = settings
        self._member = member.Member()
        self._lead = Lead(self._member, settings)
        self._listener: channel.Listener | None = None

    def _listen(self, document: Json) -> None:
        if not (host := document["addresses"].get(self._settings["node"])):
            raise NodeError(f"the deployment does not name this node, {self._settings['node']}. Run site.yml.")
        address = (host, self._settings["port"])
        if self._listener and self._listener.server_address != address:
            self._listener.close()
            self._listener = None
        self._listener = self._listener or channel.Listener(address, member.key, self._member.answer)

    def round(self) -> bool:
        document = member.document()
        hurry = False
        if document:
            self._listen(document)
        if document and document["leads"]:
            hurry = self._lead.round(document)
        else:
            self._member.settled = False
            if document:
                self._member.follow(document, self._settings["patience"])
            else:
                self._member.publish(state="stopped", detail="This node has no deployment.")
        holds.lift(self._settings["port"])
        return hurry


def watch() -> NoReturn:
    settings = read_json(places.SETTINGS)
    if not settings:
        raise NodeError(f"{places.SETTINGS} is missing. Run site.yml.")
    watchdog, said = _Watchdog(settings), ""
    write_json(places.STARTED, {"fingerprint": setup.fingerprint()})
    while True:
        try:
            hurry, said = watchdog.round(), ""
        except (NodeError, OSError) as error:
            if said != str(error):
                print(f"<3>Cannot watch: {error}", flush=True)
            hurry, said = False, str(error)
        if not hurry:
            time.sleep(min(2, settings["patience"] / 10))
