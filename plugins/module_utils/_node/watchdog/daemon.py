"""The main loop of the unit gb10-watchdog. It reads the deployment in every round, and so follows each switch."""

import time
from typing import NoReturn

from ..base.errors import NodeError
from ..base.store import file_sha256, read_json, read_text, write_json
from ..base.unit_files import unit_file
from ..rollout import change_note
from ..schema import paths
from ..schema.deployments import Deployment
from ..schema.json_values import Json, digest
from ..schema.slots import Slot
from . import channel, holds, member, places
from .finisher import Finisher
from .lead import Lead
from .loader import Loader


class _Watchdog:
    def __init__(self, slot: Slot, settings: Json) -> None:
        self._slot, self._settings = slot, settings
        self._member = member.Member(slot)
        self._member.meter.follow(lambda: member.document(slot))
        self._lead = Lead(slot, self._member, settings)
        self._finisher = Finisher(slot, self._member, settings)
        self._loader = Loader(slot, self._member, settings["node"])
        self._listeners: dict[str, channel.Listener] = {}

    def _listen(self, document: Deployment | None) -> None:
        """Listen on the node's control address, and during a change on those of both deployments."""
        node, swap = self._settings["node"], change_note.of_swap().read()
        notes = (change_note.of_model(self._slot).read(), swap if swap and self._slot.name in swap.slots else None)
        hosts = {host for note in notes if note for host in note.addresses.get(node, ())}
        hosts.update(filter(None, [self._settings.get("address")]))
        if document and node in document["addresses"]:
            hosts.add(document["addresses"][node])
        for host in self._listeners.keys() - hosts:
            self._listeners.pop(host).close()
        for host in hosts - self._listeners.keys():
            self._listeners[host] = channel.Listener((host, self._settings["port"]), member.key, self._member.answer)

    def round(self) -> bool:
        """Do one round of the watchdog's work. Return whether the next round should follow at once."""
        document = member.document(self._slot)
        hurry = False
        self._listen(document)
        self._finisher.round()
        if "address" in self._settings:  # only a model on request has one
            self._loader.keep_running()
        if document and self._settings["node"] not in document["addresses"]:
            raise NodeError(f"the deployment does not name this node, {self._settings['node']}. Run site.yml.")
        if document and document["leads"]:
            hurry = self._lead.round(document)
        else:
            self._member.settled = False
            if document:
                self._member.follow(document, self._settings["patience"])
            else:
                self._member.publish(state="stopped", detail="This node has no deployment.")
        holds.lift(self._slot, self._settings["port"])
        return hurry


def watch(slot: Slot) -> NoReturn:
    settings = read_json(slot.own(paths.WATCHDOG_SETTINGS))
    if not settings:
        raise NodeError(f"{slot.own(paths.WATCHDOG_SETTINGS)} is missing. Run site.yml.")
    watchdog, said = _Watchdog(slot, settings), ""
    started_with = [
        file_sha256(paths.RUNTIME),
        read_text(slot.own(paths.WATCHDOG_SETTINGS)),
        read_text(unit_file(slot.unit(places.UNIT))),
    ]
    write_json(
        slot.in_own_folder(places.STARTED), {"fingerprint": digest(started_with)}
    )  # the plan compares it with its own
    while True:
        try:
            hurry, said = watchdog.round(), ""
        except (NodeError, OSError) as error:
            if said != str(error):
                print(f"<3>Cannot watch: {error}", flush=True)
            hurry, said = False, str(error)
        if not hurry:
            time.sleep(min(2, settings["patience"] / 10))
