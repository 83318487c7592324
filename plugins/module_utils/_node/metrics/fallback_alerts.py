"""Post the two alerts that Prometheus cannot: a watchdog gave up while monitoring is off, or the head is silent."""

import time
from dataclasses import replace

from ..base import models, remembered
from ..base.store import read_json
from ..engine import deployment
from ..schema.metrics_records import Settings
from ..schema.slots import Slot
from ..watchdog import places
from . import reading, webhook
from .peers import Peers
from .webhook import Alert

_SILENCE = 60


class FallbackAlerts:
    def __init__(self, settings: Settings, peers: Peers) -> None:
        self._settings, self._peers, self._last_heard = settings, peers, time.monotonic()

    def _alert_if_given_up(self, slot: Slot) -> None:
        state = (read_json(slot.own(places.STATUS)) or {}).get("state")
        if state in ("gave_up", "serving") and (document := deployment.read(slot)) and document["leads"]:
            node, model = self._settings["node"], self._settings["models"].get(slot.name, slot.name)
            summary = f"The watchdog has given up on {model} on {node}."
            alert = Alert(
                "ModelGivenUp", node, model, summary, "`gb10 doctor` finds the cause, and `gb10 up` starts it."
            )
            webhook.post(f"gave_up {slot.name}", alert if state == "gave_up" else replace(alert, status="resolved"))

    def _alert_if_head_silent(self, head: str) -> None:
        remedy = "Check its power and its cable. Until it is back, no other alert is raised."
        alert = Alert("NodeSilent", head, "", f"{head} does not answer {self._settings['node']}.", remedy)
        if not self._peers.is_silent(head):
            self._last_heard = time.monotonic()
            webhook.post("head", replace(alert, status="resolved"))
        elif reading.has_run() or reading.is_new() or head in remembered.lent():
            self._last_heard = time.monotonic()
        elif time.monotonic() - self._last_heard > _SILENCE:
            webhook.post("head", alert)

    def round(self) -> None:
        """Check once, and post any alert that has begun or ended."""
        head, *others = self._settings["nodes"]
        if not self._settings["monitoring"]:
            for slot in models.slots_in_use():
                self._alert_if_given_up(slot)
        elif others[:1] == [self._settings["node"]]:
            self._alert_if_head_silent(head)
