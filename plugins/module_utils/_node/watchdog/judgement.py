"""Decide what to do about a replica, from its lead's observations and state. Pure: no clock, file or network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..schema.hardware import FLASH
from ..schema.time_limits import LONG_STEP, START_COMPILING, STEP_COMPILING, counted_from

COMPILING = "A rank is compiling kernels."
# vLLM counts a prompt's tokens only once all are computed. Until then only the cache's usage moves, with each chunk.
_COUNTERS = ("generation_tokens_total", "prompt_tokens_total")
_PROGRESS = (*_COUNTERS, "kv_cache_usage_perc")
_LONGEST_PAUSE = 300
_GRACE = 3


@dataclass(frozen=True)
class Limits:
    """The watchdog's settings, and the times that follow from them."""

    patience: float
    restarts: int
    start_timeout: float

    @property
    def probe_after(self) -> float:
        return self.patience / 6

    @property
    def stall(self) -> float:
        """Return the seconds without progress that mean a restart. The rest of the patience is for the evidence."""
        return self.patience * 0.75

    @property
    def lasting(self) -> float:
        """Return the seconds for which a replica must serve before its restart counts as a success."""
        return self.patience * 5

    def pause(self, strikes: int) -> float:
        """Return the seconds to wait before starting again, after `strikes` restarts in a row."""
        return 0 if strikes < 2 else min(self.patience / 12 * 2.0 ** (strikes - 2), _LONGEST_PAUSE)


@dataclass(frozen=True)
class Unit:
    name: str
    state: Literal["running", "pending", "crashed", "stopping", "stopped"]
    invocation: str = ""
    restarts: int = 0  # by systemd
    joined: bool = False  # this invocation has run together with all other ranks


@dataclass(frozen=True)
class Report:
    """What a node says about its ranks."""

    replica: str  # equal on nodes that have the same deployment
    units: Sequence[Unit]
    enabled: bool = True
    parked: bool = False  # stopped by the watchdog
    changing: bool = False  # a run is switching this node
    accepted: bool = True
    frozen: Sequence[str] = ()
    compiling: bool = False
    waits_for: str = ""  # another model, which loads first, or FLASH
    lost_addresses: Sequence[str] = ()
    carrier: Mapping[str, bool] = field(default_factory=dict)  # by subnet


@dataclass(frozen=True)
class Observation:
    """What the lead observes in one round."""

    now: float
    reports: Mapping[str, Report | None]  # the lead's is first; None for a node that does not answer
    metrics: Mapping[str, float] | None = None  # None without a new answer, empty if vLLM keeps no statistics
    probe: int | None = None  # the status of a probe that has just ended
    run: str | None = None  # who holds the lock

    @property
    def present(self) -> dict[str, Report]:
        return {node: report for node, report in self.reports.items() if report}

    @property
    def lead(self) -> Report:
        return next(iter(self.present.values()))

    @property
    def units(self) -> list[tuple[str, Unit]]:
        return [(node, unit) for node, report in self.present.items() for unit in report.units]


@dataclass(frozen=True)
class Outage:
    """A restart that has begun."""

    reason: str
    start_at: float
    final: bool = False


@dataclass(frozen=True)
class Server:
    """What is known about one start of the lead's units."""

    invocations: Sequence[str] = ()
    since: float = 0
    progress_at: float = 0
    answers_since: float | None = None
    serves_since: float | None = None
    metrics: Mapping[str, float] | None = None
    compiled_at: float = 0  # the last sign of compiling on any node


@dataclass(frozen=True)
class Memory:
    """The state that the lead keeps from one round to the next."""

    server: Server = Server()
    roster: Sequence[str] = ()  # the systemd invocation ids of the units that have run together
    outage: Outage | None = None
    strikes: int = 0  # restarts in a row that did not last
    excused: bool = False  # a node or a link was down since the last token, so the next restart is no strike
    doubt_since: float | None = None
    frozen_since: float | None = None
    run: str | None = None


@dataclass(frozen=True)
class Verdict:
    state: Literal["serving", "loading", "recovering", "waiting", "paused", "stopped", "gave_up"]
    detail: str
    action: Literal["probe", "begin", "stop", "start"] | None = None  # "begin" saves the evidence, then stops
    is_delayed: bool = False  # a rank compiles, or waits for another model to load
    missing: str | None = None  # the node that does not answer


def _progressed(before: Mapping[str, float] | None, sight: Observation) -> bool:
    if sight.probe == 200:
        return True
    metrics = before if sight.metrics is None else sight.metrics
    if sight.probe is not None and 400 <= sight.probe < 500:  # the probe is refused, so go by the clients' requests
        return not any((metrics or {}).get(f"num_requests_{kind}") for kind in ("running", "waiting"))
    return bool(before and metrics and any(before.get(name) != metrics.get(name) for name in _PROGRESS))


def _follow(memory: Memory, sight: Observation, limits: Limits) -> Memory:
    """Update the state with the server's progress, even while the watchdog may not act."""
    now, server = sight.now, memory.server
    if sight.run and sight.run != memory.run:
        memory = replace(memory, run=sight.run, strikes=0)
    frozen = any(report.frozen for report in sight.present.values())
    memory = replace(memory, frozen_since=(memory.frozen_since or now) if frozen else None)
    invocations = [unit.invocation for unit in sight.lead.units if unit.state == "running"]
    if invocations != list(server.invocations):  # an answer that arrives now may be the old server's
        return replace(memory, server=Server(invocations, now, now))
    if any(report.compiling for report in sight.present.values()):
        server = replace(server, compiled_at=now)
    if _progressed(server.metrics, sight):
        server = replace(server, progress_at=now, serves_since=server.serves_since or now)
        lasted = now - (server.serves_since or now) >= limits.lasting
        memory = replace(memory, excused=False, strikes=0 if lasted else memory.strikes)
    if sight.metrics is not None:
        server = replace(server, metrics=sight.metrics, answers_since=server.answers_since or now)
        if not server.serves_since and any(sight.metrics.get(name) for name in _COUNTERS):
            server = replace(server, progress_at=now, serves_since=now)
    return replace(memory, server=server)


def _verdict_if_paused_or_stopped(sight: Observation) -> Verdict | None:
    for node, report in sight.present.items():
        if report.changing:
            return Verdict("paused", "A run is changing the deployment.")
        if report.replica != sight.lead.replica:
            return Verdict("paused", f"{node} has another deployment. Run site.yml.")
    for node, report in sight.present.items():
        if not report.enabled:
            return Verdict("stopped", f"The units on {node} are disabled. site.yml starts them.")
        for unit in report.units:
            if unit.state in ("stopping", "stopped") and not report.parked:
                return Verdict("stopped", f"{unit.name} on {node} was stopped.")
    return None


def _missing(sight: Observation) -> str | None:
    return next((node for node, report in sight.reports.items() if report is None), None)


def _node_or_link_fault(sight: Observation) -> str:
    for node, report in sight.reports.items():
        if report is None:
            return f"{node} does not answer"
        if report.waits_for == FLASH:
            return f"{node} is flashing its ConnectX-7"
        if report.lost_addresses:
            return f"{node} lacks the address {report.lost_addresses[0]}"
        shared = {subnet for name, other in sight.present.items() if name != node for subnet in other.carrier}
        if dark := [subnet for subnet, lit in report.carrier.items() if not lit and subnet in shared]:
            return f"{node} has no link to {dark[0]}"
    return ""


def _lone_restart(memory: Memory, sight: Observation) -> str:
    """Describe a unit that has restarted without the others, which cannot rejoin them; empty if there is none."""
    new = [(node, unit) for node, unit in sight.units if unit.state == "running" and not unit.joined]
    if not new:
        return ""
    if len(new) == len(sight.units):
        crashed = [(node, unit) for node, unit in new if unit.restarts and not memory.server.answers_since]
        return f"{crashed[0][1].name} on {crashed[0][0]} ended" if crashed else ""
    node, unit = new[0]
    on_ray = len(sight.lead.units) > 1
    if on_ray and len(new) == 1 and unit.name == "vllm-serve" and not unit.restarts:
        return ""  # a new server makes new ranks on the Ray nodes
    if not any(unit.joined for _, unit in sight.units):
        return ""
    return f"{unit.name} on {node} {'ended' if unit.restarts else 'started anew without the other ranks'}"


def _timeout_reason(memory: Memory, sight: Observation, limits: Limits) -> str:
    now, server = sight.now, memory.server
    frozen = [f"{name} on {node} is frozen" for node, report in sight.present.items() for name in report.frozen]
    if server.serves_since:
        whole = not frozen and not _node_or_link_fault(sight)
        limit = max(limits.stall, LONG_STEP) if whole and server.metrics == {} else limits.stall
        since = counted_from(server.progress_at, server.compiled_at, STEP_COMPILING if whole else 0)
        if now - since < limit:
            return ""
        silence = f"no token came for {limit:.0f} s{_compile_time_remark(server.progress_at, since)}"
        return ", and ".join(filter(None, [silence, _node_or_link_fault(sight), *frozen[:1]]))
    if memory.frozen_since and now - memory.frozen_since >= limits.stall:
        return frozen[0]
    since = counted_from(server.since, server.compiled_at, START_COMPILING)
    if now - since >= limits.start_timeout:
        late = f"no token came within {limits.start_timeout:.0f} s of the start (spark_start_timeout)"
        return late + _compile_time_remark(server.since, since)
    return ""


def _compile_time_remark(began: float, since: float) -> str:
    return f", not counting {since - began:.0f} s for compiling" if since - began >= _GRACE else ""


def _compiling(server: Server, sight: Observation, limits: Limits) -> str:
    """Return COMPILING while compiling delays the tokens, also in brief gaps between two compiles; else nothing."""
    if server.compiled_at - server.progress_at < limits.probe_after:
        return ""
    return COMPILING if sight.now - server.compiled_at < limits.stall else ""


def _fault(memory: Memory, sight: Observation, limits: Limits) -> str:
    for node, unit in sight.units:
        if unit.state == "crashed":
            return f"{unit.name} on {node} ended"
    for node, report in sight.present.items():
        if report.parked:
            return f"an earlier restart left {node} stopped"
    if memory.doubt_since and sight.now - memory.doubt_since >= _GRACE:
        return _lone_restart(memory, sight)
    return _timeout_reason(memory, sight, limits)


def _gave_up(outage: Outage, limits: Limits) -> str:
    return (
        f"Gave up after {limits.restarts} restarts that did not last; the last time, {outage.reason}. "
        "The ranks stay stopped. Run doctor.yml to find the cause, and site.yml to start again."
    )


def _begin(memory: Memory, sight: Observation, limits: Limits, reason: str) -> tuple[Memory, Verdict]:
    strikes = memory.strikes + (not memory.excused)
    pause = 0 if memory.excused else limits.pause(strikes)
    outage = Outage(reason, sight.now + pause, final=strikes > limits.restarts)
    memory = replace(memory, outage=outage, strikes=strikes, doubt_since=None)
    if outage.final:
        return memory, Verdict("gave_up", _gave_up(outage, limits), "begin")
    return memory, Verdict("recovering", f"Restarting all ranks, because {reason}.", "begin")


def _continue_restart(memory: Memory, outage: Outage, sight: Observation, limits: Limits) -> tuple[Memory, Verdict]:
    alive = any(unit.state == "running" for _, unit in sight.units)
    all_parked = not alive and all(report.parked for report in sight.present.values())
    if outage.final:
        if all_parked:
            return memory, Verdict("gave_up", _gave_up(outage, limits))
        outage = Outage(outage.reason, sight.now)  # a node has rebooted, or its owner has started a unit
        memory = replace(memory, outage=outage, strikes=0)
    if away := _node_or_link_fault(sight):
        return memory, Verdict("waiting", f"The ranks start again when all are there: {away}.", missing=_missing(sight))
    restarting = Verdict("recovering", f"Restarting all ranks, because {outage.reason}.")
    if not all_parked or any(unit.state != "stopped" for _, unit in sight.units):
        return memory, replace(restarting, action="stop")
    if sight.now < outage.start_at:
        return memory, restarting
    return replace(memory, outage=None, excused=False), replace(restarting, action="start")


def _update_roster(memory: Memory, sight: Observation) -> Memory:
    if None in sight.reports.values() or any(unit.state != "running" for _, unit in sight.units):
        return memory
    return replace(memory, roster=[unit.invocation for _, unit in sight.units])


def judge(memory: Memory, sight: Observation, limits: Limits) -> tuple[Memory, Verdict]:
    """Decide what to do about a replica in this round. `sight.now` is a monotonic time above zero."""
    memory, now = _follow(memory, sight, limits), sight.now
    if memory.outage and not any(report.parked for report in sight.present.values()):
        memory = replace(memory, outage=None, strikes=0 if memory.outage.final else memory.strikes)
    if verdict := _verdict_if_paused_or_stopped(sight):
        server = replace(memory.server, progress_at=now, since=now)
        memory = replace(memory, server=server, doubt_since=None, frozen_since=None)
        return (memory if _lone_restart(memory, sight) else _update_roster(memory, sight)), verdict
    away = _node_or_link_fault(sight)
    if away:  # a rank cannot finish loading without the others
        memory = replace(memory, excused=True, server=replace(memory.server, since=now))
    ahead = next(filter(None, (report.waits_for for report in sight.present.values())), "")
    if ahead:
        memory = replace(memory, server=replace(memory.server, since=now))
    if memory.outage:
        return _continue_restart(memory, memory.outage, sight, limits)
    works = bool(memory.doubt_since and memory.server.serves_since and memory.server.progress_at > memory.doubt_since)
    if _lone_restart(memory, sight) and not works:
        memory = replace(memory, doubt_since=memory.doubt_since or now)
    else:
        memory = _update_roster(replace(memory, doubt_since=None), sight)
    if reason := _fault(memory, sight, limits):
        return _begin(memory, sight, limits, reason)
    compiling = _compiling(memory.server, sight, limits)
    if memory.server.serves_since:
        quiet = now - memory.server.progress_at >= limits.probe_after
        return memory, Verdict(
            "serving", f"But {away}." if away else compiling, "probe" if quiet else None, bool(compiling and not away)
        )
    action: Literal["probe"] | None = "probe" if memory.server.answers_since else None
    detail = f"It shares a node, where {ahead} loads first." if ahead else compiling
    if not away:
        return memory, Verdict("loading", detail, action, is_delayed=bool(detail))
    return memory, Verdict("waiting", f"{away}.", action, missing=_missing(sight))
