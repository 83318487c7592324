"""The watchdog's work on a lead: observe the ranks and the server, get a verdict from `judge`, and act on it."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace

from ..base import api, run_lock
from ..base.errors import NodeError
from ..base.store import read_json, write_json
from ..engine import kinds
from ..schema import time_limits
from ..schema.deployments import Deployment
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import channel, evidence, member, places, ranks
from .judgement import Limits, Memory, Observation, Outage, Report, Server, Unit, Verdict, judge

_REPORT_SECONDS = 3
_ORDER_SECONDS = 30


def _load_state(slot: Slot) -> Memory:
    """Load the stored state. The time during which the watchdog was down does not count as a stall of the server."""
    try:
        stored = (read_json(slot.in_own_folder(places.MEMORY)) or {})["memory"]
        server = Server(**stored["server"] | {"progress_at": time.monotonic()})
        return Memory(**stored | {"server": server, "outage": stored["outage"] and Outage(**stored["outage"])})
    except (KeyError, TypeError):
        return Memory()


def _scrape(engine: str, timeout: float) -> dict[str, float] | None:
    if metrics := api.metrics(engine, timeout):
        return metrics
    return {} if api.call(f"{engine}/metrics", timeout=timeout)[0] else None


def _probe(document: Deployment) -> int:
    return kinds.outcome(kinds.engine(document), time_limits.LONG_STEP)[0]


def _report(answer: Json) -> Report | None:
    try:
        fields: Json = answer | {"units": [Unit(**unit) for unit in answer["units"]]}
        return Report(**fields)
    except (KeyError, TypeError):  # another version of gb10-node, until the run has reached all nodes
        return None


class Lead:
    """Watches one replica. Requests to the server run in threads, so a slow one counts and none blocks a round."""

    def __init__(self, slot: Slot, own: member.Member, settings: Json) -> None:
        self._slot, self._own, self._settings = slot, own, settings
        self._memory = _load_state(slot)
        self._pool = ThreadPoolExecutor(64)
        self._scraping: Future[dict[str, float] | None] | None = None
        self._probing: Future[int] | None = None
        self._metrics = ""

    def _tell(self, document: Deployment, request: Json, timeout: float) -> dict[str, Json]:
        """Ask all nodes at once and return their answers, with an `error` for one that gave none."""
        request = request | {"replica": ranks.replica_id(document)}

        def ask(node: str) -> Json:
            try:
                if node == document["nodes"][0]:
                    return self._own.answer(request)
                address = (document["addresses"][node], self._settings["port"])
                return channel.ask(address, member.key(), request, timeout)
            except (NodeError, OSError) as error:
                return {"error": str(error)}

        return dict(zip(document["nodes"], self._pool.map(ask, document["nodes"]), strict=True))

    def _order(self, document: Deployment, do: str, **arguments: object) -> None:
        for node, answer in self._tell(document, {"do": do, **arguments}, _ORDER_SECONDS).items():
            if "error" in answer:
                what = "save the evidence" if do == "save" else f"{do} the ranks"
                print(f"<4>Could not {what} on {node}: {answer['error']}", flush=True)

    def _look(self, document: Deployment) -> Observation:
        self._scraping = self._scraping or self._pool.submit(_scrape, document["engine"], self._settings["patience"])
        request: Json = {"do": "report", "roster": self._memory.roster, "status": self._own.status}
        request["loaded"] = bool(self._memory.server.answers_since)
        answers = self._tell(document, request, _REPORT_SECONDS)
        if error := answers[document["nodes"][0]].get("error"):
            raise NodeError(error)
        metrics = probe = None
        if self._scraping.done():
            scraped, self._scraping = self._scraping, None
            metrics = scraped.result()
        if self._probing and self._probing.done():
            probed, self._probing = self._probing, None
            probe = probed.result()
        reports = {node: _report(answer) for node, answer in answers.items()}
        return Observation(
            time.monotonic(), reports, metrics, probe, (run_lock.holder() or {}).get("run", {}).get("id")
        )

    def _stop(self, document: Deployment, outage: Outage) -> None:
        """Have all nodes save their evidence before any stops, so that the evidence shows no effects of the stop."""
        if last := self._own.status["last_restart"]:
            reason = {"time": last["time"], "reason": last["reason"], "gave_up": outage.final}
            reason |= {"nodes": document["nodes"], "release": document["release"]}
            self._order(document, "save", name=evidence.name_at(last["time"]), reason=reason, metrics=self._metrics)
        self._order(document, "stop", final=outage.final)

    def _save_state(self, memory: Memory) -> None:
        self._memory = memory
        lasting = replace(memory, server=replace(memory.server, metrics=None))
        with contextlib.suppress(OSError):
            write_json(self._slot.in_own_folder(places.MEMORY), {"memory": asdict(lasting)})

    def _publish(self, verdict: Verdict) -> None:
        news: Json = {"state": verdict.state, "detail": verdict.detail}
        news |= {"is_delayed": verdict.is_delayed, "missing": verdict.missing}
        if verdict.action == "begin" and (outage := self._memory.outage):
            now = time.time()
            folder = self._slot.own(places.EVIDENCE) / evidence.name_at(now)
            news["last_restart"] = {"time": now, "reason": outage.reason, "evidence": str(folder)}
            news["restarts"] = self._own.status["restarts"] + (not outage.final)
        self._own.publish(**news)

    def round(self, document: Deployment) -> bool:
        """Judge the replica and act. Return whether the next round should follow at once."""
        limits = Limits(self._settings["patience"], self._settings["restarts"], document["start_timeout"])
        sight, before = self._look(document), self._memory
        memory, verdict = judge(before, sight, limits)
        if list(memory.server.invocations) != list(before.server.invocations):
            self._scraping = self._probing = None
        self._save_state(memory)
        self._publish(verdict)
        self._own.settled = verdict.state == "serving" and all(r and r.accepted for r in sight.reports.values())
        if verdict.action == "begin":
            self._metrics = "".join(f"vllm:{name} {value}\n" for name, value in (before.server.metrics or {}).items())
        if verdict.action == "probe":
            self._probing = self._probing or self._pool.submit(_probe, document)
        elif verdict.action == "start":
            self._order(document, "start")
        elif verdict.action and memory.outage:
            self._stop(document, memory.outage)
        return verdict.action == "begin"
