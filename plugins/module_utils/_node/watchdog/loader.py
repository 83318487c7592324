"""On a gateway: load this watchdog's model when the router wants it, and unload it when it has been idle."""

import math
import secrets
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from ..base import models, remembered, run_lock
from ..base.errors import NodeError
from ..base.store import exclusive, read_json
from ..gateway import demand, routing
from ..rollout import change_note, legs, on_request
from ..rollout.on_request import Tenant
from ..schema import paths
from ..schema.deployments import SlotPlan
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..schema.step_records import LOAD, SwapNote
from . import member
from .nodes import Nodes
from .takeover import TakeoverStatus

# A model stays for as long as it took to load, within these seconds. So two that take turns serve half of the time.
_LEAST_STAY, _LONGEST_STAY = 30, 240
_AFTER_A_FAILURE, _AFTER_AN_OBSTACLE = 300, 10  # seconds for which requests are refused
_WHILE_BUSY, _LOOK_SECONDS = 30, 0.1


def _is_due(slot: Slot) -> bool:
    """Tell whether a request waits for a model whose load is neither refused nor put off."""
    retry_at = demand.last_load(slot).get("retry_at", 0)
    return demand.is_wanted(slot) and not demand.refusal(slot) and retry_at <= time.monotonic()


def is_next(slot: Slot, unloaded: Mapping[str, Tenant]) -> bool:
    """Tell whether no model that is due on its nodes had its last turn earlier, so that none is passed over."""
    rivals = (Slot(name) for name, each in unloaded.items() if {*unloaded[slot.name].nodes} & {*each.nodes})
    return not any(_is_due(rival) and demand.kept_until(rival) < demand.kept_until(slot) for rival in rivals)


class _Cluster:
    """The nodes that answer, and what they have of each model."""

    def __init__(self, node: str, own: member.Member, routes: Json) -> None:
        self.plans: Mapping[str, SlotPlan] = routes["slots"]
        self._node, self._routes, self._lent = node, routes, remembered.lent()
        ports = [plan["watchdog_port"] for plan in self.plans.values() if plan["on_request"]]
        addresses = {name: [address] for name, address in routes["addresses"].items()}
        self._reach = Nodes(node, addresses, own, ports, of_swap=True)
        self.statuses: dict[str, TakeoverStatus] = {}
        self._asked: set[str] = set()

    def ask(self, *slots: str) -> None:
        """Ask the gateways and the nodes of these models, unless they have been asked."""
        names = {*self._routes["gateways"], *(name for slot in slots for name in self.plans[slot]["nodes"])}
        names = (names & self._routes["addresses"].keys()) - (self._lent.keys() - {self._node}) - self._asked
        with ThreadPoolExecutor(len(names) or 1) as pool:
            found = dict(zip(names, pool.map(self._reach.status, names), strict=True))
        self.statuses |= {name: status for name, status in found.items() if status}
        self._asked |= names

    def idle_seconds(self, slot: str) -> float:
        return min((each.idle.get(slot, math.inf) for each in self.statuses.values()), default=math.inf)

    def keeps_any(self, slots: Collection[str]) -> bool:
        return any({*slots} & {*each.kept} for each in self.statuses.values())

    def tenant(self, slot: str) -> Tenant:
        label = models.label(Slot(slot))
        return Tenant(label["memory"] if label else 1, self.plans[slot]["nodes"], self.plans[slot]["on_request"])

    def present(self) -> list[str]:
        """Return the models that run or have a route, the one that has been idle the longest first."""
        enabled = {slot for status in self.statuses.values() for slot in status.enabled}
        found = [slot for slot in self.plans if slot in enabled or routing.addresses(Slot(slot))]
        return sorted(found, key=self.idle_seconds, reverse=True)

    def carry_out(self, slot: str, going: list[str], news: str, loads: bool) -> on_request.Verdict:
        self.ask(*going)
        note = SwapNote(
            id=secrets.token_hex(6),
            intent=LOAD,
            head=self._node,
            addresses={name: [self._routes["addresses"][name]] for name in sorted(self.statuses)},
            accept=None,
            drain_timeout=self._routes["drain_timeout"],
            margin=None,
            left_alone=[name for name in self.plans[slot]["nodes"] if name not in self.statuses or name in self._lent],
            ports=sorted({self.plans[each]["watchdog_port"] for each in (slot, *going)}),
            displaces={slot: going},
            newcomers=[slot] * loads,
        )
        with self._reach.locked(note.addresses, gives_way=True):
            print(news, flush=True)
            return legs.carry_out(on_request.carry_out(note), self._reach.take_step)


class Loader:
    """It works in a thread of its own, since a start can take an hour, and a waiting request needs a quick look."""

    def __init__(self, slot: Slot, own: member.Member, node: str) -> None:
        self._slot, self._own, self._node = slot, own, node
        self._absent_at = time.monotonic()  # when the model was last seen without a route
        self._work = threading.Thread()

    def keep_running(self) -> None:
        if not self._work.is_alive():
            self._work = threading.Thread(target=self._watch, daemon=True)
            self._work.start()

    def _refuse(self, reason: str, seconds: float, times: demand.Load | None = None) -> None:
        if demand.last_load(self._slot).get("refusal") != reason:
            print(f"<3>The model {reason}.", flush=True)
        demand.note_load(self._slot, {"refusal": reason, "refuse_until": time.monotonic() + seconds, **(times or {})})

    def _is_loaded(self, cluster: _Cluster) -> bool:
        is_routed = routing.addresses(self._slot).keys() - routing.held_since(self._slot).keys()
        return bool(is_routed) and any(self._slot.name in each.enabled for each in cluster.statuses.values())

    def _load(self, cluster: _Cluster) -> None:
        slot, note = self._slot.name, change_note.of_swap().read()
        if self._is_loaded(cluster) or any(slot in each.halted for each in cluster.statuses.values()):
            return
        present = {each: cluster.tenant(each) for each in cluster.present() if each != slot}
        if (going := on_request.to_displace(cluster.tenant(slot), present)) is None:
            return self._refuse("has no room beside the models that are not on request", _AFTER_AN_OBSTACLE)
        unloaded = {each: cluster.tenant(each) for each in cluster.plans.keys() - present}
        if going and (cluster.keeps_any(going) or not is_next(self._slot, unloaded)):
            return
        # This takes the place of a load that was cut off, whose model may be running without a proof.
        cut_off = note.newcomers if note and note.state == "open" else ()
        going += [each for each in cut_off if each in present.keys() - {*going} and present[each].on_request]
        began, titles = time.monotonic(), [(models.label(Slot(each)) or {"name": each})["name"] for each in going]
        news = f"Loading the model for a request{', in place of ' * bool(going)}{', '.join(titles)}."
        verdict = cluster.carry_out(slot, going, news, loads=True)
        took = (now := time.monotonic()) - began
        if verdict.fault:
            seconds = _AFTER_A_FAILURE if verdict.was_started else _AFTER_AN_OBSTACLE
            times = demand.Load(began_at=time.time() - took, failed_at=time.time()) if verdict.was_started else None
            self._refuse(f"could not be loaded: {verdict.fault.rstrip('.')}", seconds, times)
        elif verdict.is_busy:
            print("<4>Nothing was stopped, since requests outlasted spark_drain_timeout.", flush=True)
            demand.note_load(self._slot, {"keep_until": demand.kept_until(self._slot), "retry_at": now + _WHILE_BUSY})
        else:
            demand.note_load(self._slot, {"keep_until": now + min(max(took, _LEAST_STAY), _LONGEST_STAY)})
            self._absent_at = now
            print(f"The model was loaded in {took:.0f} s.", flush=True)

    def _unload(self, cluster: _Cluster, limit: float) -> None:
        slot = self._slot.name
        if (idle := cluster.idle_seconds(slot)) < limit:  # at another gateway
            self._absent_at = time.monotonic() - idle
        elif not any(slot in each.halted for each in cluster.statuses.values()):
            news = f"Unloading the model, which has had no request for {limit / 60:g} min."
            if fault := cluster.carry_out(slot, [slot], news, loads=False).fault:
                print(f"<3>It could not be unloaded: {fault}", flush=True)
            self._absent_at = time.monotonic()

    def _is_idle(self, limit: float) -> bool:
        unused = min(time.monotonic() - self._absent_at, demand.age(self._slot, "used"))
        return unused > limit and not demand.is_kept(self._slot)

    def _round(self) -> None:
        routes, is_wanted = read_json(routing.PLACES.routes) or {}, demand.is_wanted(self._slot)
        if not (plan := routes.get("slots", {}).get(self._slot.name)) or not plan["on_request"]:
            return
        if is_wanted or not routing.addresses(self._slot):
            self._absent_at = time.monotonic()
        if (holder := run_lock.holder()) and not holder.get("yields"):  # a run, which may mend what has failed
            self._slot.own(paths.LAST_LOAD).unlink(missing_ok=True)
            return
        limit = 60 * (plan["idle_minutes"] or math.inf)
        if not (_is_due(self._slot) or self._is_idle(limit)):
            return
        paths.TAKEOVER.mkdir(parents=True, exist_ok=True)
        with exclusive(paths.TAKEOVER):
            if change_note.open_swap_of_a_run() or is_wanted != demand.is_wanted(self._slot):
                return
            (cluster := _Cluster(self._node, self._own, routes)).ask(self._slot.name)
            self._load(cluster) if is_wanted else self._unload(cluster, limit)

    def _watch(self) -> None:
        said = ""
        while True:
            try:
                self._round()
                said = ""
            except (NodeError, OSError) as error:
                if said != (said := str(error)):
                    print(f"<4>Cannot load or unload the model now: {error}", flush=True)
            was_wanted, until = demand.is_wanted(self._slot), time.monotonic() + 1
            while time.monotonic() < until and (was_wanted or not demand.is_wanted(self._slot)):
                time.sleep(_LOOK_SECONDS)
