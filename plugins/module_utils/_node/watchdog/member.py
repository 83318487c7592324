"""The watchdog's work on every node, at its lead's request: report, save evidence, stop and start the ranks."""

import contextlib
import threading
import time
from dataclasses import asdict
from typing import Any

from ..base import credentials
from ..base.errors import NodeError
from ..base.store import read_json, read_text, render, write_json
from ..engine import compiling, deployment
from ..schema.deployments import Deployment
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import evidence, places, ranks, takeover

_COMPILE_SIGN_SECONDS = 3  # longer than the pause between two rounds, so no sign is missed


def key() -> str:
    """Return the key that signs the watchdogs' messages: Ray's token, which changes when a node leaves."""
    return str(credentials.read()["ray_token"])


def document(slot: Slot) -> Deployment | None:
    """Return the slot's deployment, or None if it has none that the watchdog can watch."""
    found = deployment.read(slot)
    return found if found and found["units"] and "addresses" in found else None


class Member:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        stored = read_json(slot.own(places.STATUS)) or {}
        self.status: Json = {"state": "", "detail": "", "restarts": 0, "last_restart": None}
        self.status |= {name: stored[name] for name in ("restarts", "last_restart") if name in stored}
        self.heard_at = time.monotonic()
        self.settled = False  # on a lead: its replica makes tokens, on the accepted deployment
        self.meter = compiling.CompileDetector(slot)
        self._units = threading.Lock()

    def publish(self, **changes: Any) -> None:
        """Update the status file, and log any new state or detail."""
        before, self.status = self.status, self.status | changes
        if any(before[name] != self.status[name] for name in ("state", "detail")):
            level = {"gave_up": 3, "recovering": 4}.get(self.status["state"], 6)
            print(f"<{level}>{self.status['state']}: {self.status['detail']}".removesuffix(": "), flush=True)
        if read_text(self._slot.own(places.STATUS)) != render(self.status):
            with contextlib.suppress(OSError):  # a full disk must not end recovery
                write_json(self._slot.own(places.STATUS), self.status)

    def answer(self, request: Json) -> Json:
        """Carry out a request from a watchdog, and return the answer."""
        if request["do"] == "vouch":
            return {"settled": self.settled and takeover.fence()}
        if request["do"] == "step":
            return takeover.take(self._slot, request)
        if request["do"] in takeover.ORDERS:
            return takeover.ORDERS[request["do"]](request)
        with self._units:
            found = document(self._slot)
            if request["do"] == "standing":
                return takeover.status(self._slot, found, bool(request.get("of_swap")))
            if not found:
                raise NodeError("it has no deployment")
            ours = request["replica"] == ranks.replica_id(found)
            if request["do"] == "report":
                if ours and not found["leads"] and request["status"]["state"]:
                    self.heard_at = time.monotonic()
                    self.publish(**request["status"])
                self.meter.loaded = bool(request.get("loaded"))
                return asdict(
                    ranks.report(self._slot, found, request["roster"], self.meter.seen_within(_COMPILE_SIGN_SECONDS))
                )
            if not ours:
                raise NodeError("it has another deployment")
            if request["do"] == "save":
                evidence.save(self._slot, found, request["name"], request["reason"], request["metrics"])
            elif request["do"] == "stop":
                ranks.stop(self._slot, found, request["final"])
            elif request["do"] == "start":
                ranks.start(self._slot, found)
            return {}

    def follow(self, found: Deployment, patience: float) -> None:
        """Update the status if the lead has gone silent. Until then, this node shows the lead's verdict."""
        if time.monotonic() - self.heard_at < patience / 2:
            return
        with self._units:
            report = ranks.report(self._slot, found)
            if not report.enabled:
                self.publish(state="stopped", detail="The units are disabled. site.yml starts them.")
            else:
                self.publish(state="waiting", detail=f"The lead, {found['nodes'][0]}, does not call.")
