"""Collect metrics from all nodes over the watchdogs' signed channel. No monitoring port is open to the LAN."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from typing import cast

from ..base import api, models
from ..base.errors import NodeError
from ..gateway import routing
from ..schema.json_values import Json
from ..schema.metrics_records import Reading, Settings
from ..schema.unit_names import monitoring_ports
from ..watchdog import channel, member
from . import catching_up, exposition, outlook, reading, time_line, usage_copy

SECONDS = 4


class Peers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._ports = settings, monitoring_ports(settings["port"])
        self._pool, self._reading = ThreadPoolExecutor(64), threading.Lock()
        self.is_left_out = False  # all other nodes reject our key, as they do while this one is being removed

    def _read(self) -> Json:
        if not self._reading.acquire(timeout=SECONDS):  # a hung driver then blocks only one thread
            raise NodeError("an earlier reading has not ended")
        try:
            return dict(reading.read(self._settings))
        finally:
            self._reading.release()

    def _host(self) -> Json:
        text = api.call(f"http://127.0.0.1:{self._ports['gb10-node-exporter']}/metrics", SECONDS - 1)[1]
        return {"text": exposition.relabelled(text, "node_", node=self._settings["node"])}

    def answer(self, request: Json) -> Json:
        prometheus, panels = self._ports["gb10-prometheus"], self._settings["panels"]
        answers: dict[str, Callable[[], Json]] = {
            "read": self._read,
            "host": self._host,
            "decisions": lambda: catching_up.answer(request),
            "outlook": outlook.answer,
            "usage": lambda: usage_copy.answer(request),
            "time_line": lambda: time_line.read(prometheus, panels, request["hours"]),
        }
        return answers.get(request["do"], dict)()

    def ask(self, node: str, request: Json, timeout: float = SECONDS) -> Json:
        if node == self._settings["node"]:
            return self.answer(request)
        return channel.ask((self._settings["nodes"][node], self._settings["port"]), member.key(), request, timeout)

    def _ask_all(self, request: Json) -> tuple[dict[str, Json], Collection[str]]:
        """Return the answers that come in time, and the nodes that have rejected the request."""
        calls = {node: self._pool.submit(self.ask, node, request) for node in self._settings["nodes"]}
        wait(calls.values(), SECONDS)
        ended = {node: call for node, call in calls.items() if call.done()}
        if (own := ended.get(self._settings["node"])) and own.exception():
            print(f"<4>Cannot read this node: {own.exception()!r}", flush=True)
        rejecting = [node for node, call in ended.items() if isinstance(call.exception(), channel.Rejected)]
        return {node: call.result() for node, call in ended.items() if not call.exception()}, rejecting

    def readings(self) -> dict[str, Reading]:
        answers, rejecting = self._ask_all({"do": "read"})
        self.is_left_out = 0 < len(rejecting) == len(self._settings["nodes"]) - 1
        # During a run, a node may still have another version of this program.
        return {node: cast(Reading, each) for node, each in answers.items() if each.keys() >= Reading.__required_keys__}

    def hosts(self) -> str:
        """Return the metrics of each node's node_exporter."""
        answers = self._ask_all({"do": "host"})[0] if self._settings["monitoring"] else {}
        return "".join(answer["text"] for answer in answers.values())

    def engines(self) -> str:
        """Return vLLM's own metrics from each replica of this node's gateway."""

        def scrape(replica: tuple[str, str, str]) -> str:
            slot, lead, address = replica
            text = api.call(f"http://{address}/metrics", SECONDS)[1]
            return exposition.relabelled(text, "vllm:", node=lead, model=self._settings["models"].get(slot, slot))

        replicas = [(slot.name, *each) for slot in models.slots_in_use() for each in routing.addresses(slot).items()]
        return "".join(self._pool.map(scrape, replicas))

    def is_silent(self, node: str) -> bool:
        try:
            self.ask(node, {"do": "nothing"})
        except OSError as error:
            return not isinstance(error, channel.Rejected)
        return False
