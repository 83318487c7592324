"""The judgement, driven through time against a replica that does what it is told."""

from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.hardware import FLASH
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog.judgement import (
    COMPILING,
    Limits,
    Memory,
    Observation,
    Report,
    Unit,
    judge,
)

RAY = {"a": ["ray-head", "vllm-serve"], "b": ["ray-worker"]}
NATIVE = {"a": ["vllm-serve"], "b": ["vllm-serve"]}
ALONE = {"a": ["vllm-serve"]}
LIMITS = Limits(patience=60, restarts=5, start_timeout=1800)
every_layout = pytest.mark.parametrize("layout", [RAY, NATIVE, ALONE], ids=["ray", "native", "alone"])
both_executors = pytest.mark.parametrize("layout", [RAY, NATIVE], ids=["ray", "native"])


class World:
    def __init__(self, layout, load=20, settle=60):
        self.layout, self.load, self.now, self.memory = layout, load, 1.0, Memory()
        self.units, self.joined, self.away, self.run_id = {}, set(), set(), None
        self.extra = {node: {} for node in layout}
        self.actions, self.verdict, self.each_round = [], None, None
        self.start()
        self.run(settle)

    def renew(self, node, name=None, restarts=0):
        for unit in [name] if name else self.layout[node]:
            self.units[node, unit] = Unit(unit, "running", f"{node} {unit} {self.now}", restarts)

    def start(self):
        for node in self.layout:
            self.renew(node)
            self.extra[node].update(parked=False, frozen=())
        self.ready_at, self.probe_status, self.answers, self.probed = self.now + self.load, 200, True, False
        self.metrics = {"generation_tokens_total": 0}

    def set(self, node, state, name=None):
        for unit in [name] if name else self.layout[node]:
            self.units[node, unit] = Unit(unit, state)

    def hang(self):
        self.probe_status = None

    def _report(self, node):
        units = [self.units[node, name] for name in self.layout[node]]
        self.joined |= set(self.memory.roster)
        units = [replace(unit, joined=unit.invocation in self.joined) for unit in units]
        return Report(**{"replica": "same", "units": units, **self.extra[node]})

    def run(self, seconds):
        for _ in range(int(seconds / 2)):
            self.now += 2
            if self.each_round:
                self.each_round()
            up = self.answers and self.now >= self.ready_at and self.units["a", "vllm-serve"].state == "running"
            reports = {node: None if node in self.away else self._report(node) for node in self.layout}
            probe = self.probe_status if up and self.probed else None
            sight = Observation(self.now, reports, dict(self.metrics) if up else None, probe, self.run_id)
            self.memory, self.verdict = judge(self.memory, sight, LIMITS)
            self.probed = self.verdict.action == "probe"
            self.actions.append((self.now, self.verdict.action))
            if self.verdict.action in ("begin", "stop"):
                for node in self.layout.keys() - self.away:
                    self.set(node, "stopped")
                    self.extra[node]["parked"] = True
            elif self.verdict.action == "start":
                self.start()
        return self.verdict and self.verdict.state

    def times(self, action):
        return [moment for moment, done in self.actions if done == action]

    def recovers(self, within):
        """The reason of the one restart, which begins in time and leads to tokens."""
        since, before = self.now, len(self.times("begin"))
        while len(self.times("begin")) == before:
            assert self.now < since + within
            self.run(2)
        reason = self.memory.outage.reason
        assert self.run(self.load + 60) == "serving"
        assert len(self.times("begin")) == before + 1
        return reason

    def is_left_alone(self, seconds=3000):
        self.run(seconds)
        return not self.times("begin") + self.times("stop") + self.times("start")


@every_layout
def test_an_idle_server_is_probed_and_left_alone(layout):
    world = World(layout)
    assert world.is_left_alone()
    assert world.verdict.state == "serving"
    assert 200 < len(world.times("probe")) < 320


@pytest.mark.parametrize("moving", ["generation_tokens_total", "prompt_tokens_total", "kv_cache_usage_perc"])
def test_a_busy_server_is_neither_probed_nor_restarted(moving):
    world = World(RAY)
    world.hang()
    world.actions.clear()
    world.each_round = lambda: world.metrics.update({moving: world.now, "num_requests_waiting": 500})
    assert world.is_left_alone()
    assert not world.times("probe")


def test_a_growing_queue_is_no_progress():
    world = World(RAY)
    world.hang()
    world.each_round = lambda: world.metrics.update(num_requests_waiting=world.now)
    assert world.recovers(within=50) == "no token came for 45 s"


@every_layout
@pytest.mark.parametrize("api_answers", [True, False])
@pytest.mark.parametrize("phase", range(0, 12, 2))
def test_a_stuck_replica_restarts_within_the_patience(layout, api_answers, phase):
    world = World(layout, settle=60 + phase)
    world.hang()
    world.answers = api_answers
    assert world.is_left_alone(30)
    assert "no token" in world.recovers(within=20)


@every_layout
def test_a_unit_that_ended_restarts_all_at_once(layout):
    world, node = World(layout), list(layout)[-1]
    world.set(node, "crashed")
    assert world.recovers(within=2) == f"{layout[node][0]} on {node} ended"


@every_layout
def test_a_restart_by_systemd_between_two_rounds_is_noticed(layout):
    world, node = World(layout), list(layout)[-1]
    world.renew(node, restarts=1)
    world.answers = False
    assert world.recovers(within=8).endswith(f"on {node} ended")


@every_layout
def test_loading_is_left_alone_until_the_start_timeout(layout):
    world = World(layout, load=10**6, settle=0)
    assert world.is_left_alone(1790)
    assert world.verdict.state == "loading"
    world.load = 20
    assert "spark_start_timeout" in world.recovers(within=20)


def test_a_slow_first_token_is_part_of_loading():
    world = World(RAY, settle=0)
    world.hang()
    assert world.is_left_alone(900)
    assert world.verdict.state == "loading"


def test_a_rank_that_freezes_while_loading_is_not_waited_for():
    world = World(RAY, load=500)
    world.extra["b"]["frozen"] = ["python (process 7)"]
    assert world.recovers(within=50) == "python (process 7) on b is frozen"


def test_a_queue_that_cannot_be_seen_gets_ten_minutes():
    world = World(RAY)
    world.hang()
    world.metrics = {}
    assert world.is_left_alone(580)
    assert world.recovers(within=30) == "no token came for 600 s"


def compile_during(world, *spans):
    began = world.now
    world.each_round = lambda: world.extra["b"].update(compiling=any(a <= world.now - began <= b for a, b in spans))


@both_executors
@pytest.mark.parametrize("spans", [[(22, 140)], [(22, 80), (84, 140)], [(22, 60), (100, 140)]])
def test_a_token_after_a_compile_is_waited_for(layout, spans):
    world = World(layout)
    world.hang()
    compile_during(world, *spans)
    assert world.is_left_alone(144)
    assert (world.verdict.state, world.verdict.detail) == ("serving", COMPILING)
    world.probe_status = 200
    assert world.is_left_alone()
    assert not world.verdict.detail


def test_a_hang_after_a_compile_is_counted_from_its_last_sign():
    world = World(RAY)
    world.hang()
    compile_during(world, (2, 100))
    assert world.is_left_alone(140)
    assert "no token came for 45 s, not counting" in world.recovers(within=8)


def test_an_endless_compile_is_restarted_at_the_cap():
    world = World(RAY)
    world.hang()
    compile_during(world, (0, 10**6))
    assert world.is_left_alone(1820)
    assert world.recovers(within=30) == "no token came for 45 s, not counting 1800 s for compiling"


def test_a_compile_does_not_excuse_a_frozen_rank():
    world = World(RAY)
    world.hang()
    compile_during(world, (0, 10**6))
    world.extra["a"]["frozen"] = ["python (process 7)"]
    assert "is frozen" in world.recovers(within=50)


@pytest.mark.parametrize(("compiles", "counted"), [(7000, 7000), (10**6, 4 * 3600)])
def test_compiling_extends_a_start_up_to_the_cap(compiles, counted):
    world = World(NATIVE, load=10**6, settle=0)
    compile_during(world, (0, compiles))
    assert world.is_left_alone(6000)
    assert (world.verdict.state, world.verdict.detail) == ("loading", COMPILING)
    assert world.is_left_alone(counted + 1790 - 6000)
    world.load = 20
    assert "(spark_start_timeout), not counting" in world.recovers(within=20)


def test_a_server_that_refuses_probes_is_judged_by_its_clients():
    world = World(RAY)
    world.probe_status = 404
    assert world.is_left_alone()
    world.metrics["num_requests_running"] = 1
    assert "no token" in world.recovers(within=50)


def test_a_failing_probe_is_no_token():
    world = World(RAY)
    world.probe_status = 500
    assert "no token" in world.recovers(within=50)


@both_executors
@pytest.mark.parametrize("node", ["a", "b"])
@pytest.mark.parametrize("how", ["stopping", "stopped"])
def test_a_stop_by_the_owner_holds_even_if_the_other_ranks_crash(layout, node, how):
    world = World(layout)
    world.hang()
    for name in layout:
        world.set(name, how if name == node else "crashed")
    assert world.is_left_alone()
    assert world.verdict.state == "stopped"


@pytest.mark.parametrize(
    ("change", "state"),
    [({"changing": True}, "paused"), ({"replica": "other"}, "paused"), ({"enabled": False}, "stopped")],
)
def test_a_change_under_way_or_cut_off_is_left_alone(change, state):
    world = World(RAY)
    world.extra["b"].update(change)
    world.set("a", "crashed")
    assert world.is_left_alone()
    assert world.verdict.state == state


def test_a_lock_alone_does_not_pause_recovery():
    world = World(RAY)
    world.run_id = "staging"
    world.hang()
    assert "no token" in world.recovers(within=50)


def test_tokens_seen_during_a_run_end_the_loading():
    world = World(NATIVE)
    world.extra["a"]["changing"] = True
    world.start()
    world.metrics["generation_tokens_total"] = 40
    assert world.run(30) == "paused"
    world.extra["a"]["changing"] = False
    world.hang()
    assert "no token" in world.recovers(within=50)


@every_layout
def test_the_owner_may_restart_all_ranks(layout):
    world = World(layout, load=300, settle=400)
    world.start()
    assert world.is_left_alone()


def test_on_ray_the_owner_may_restart_the_server_alone():
    world = World(RAY)
    world.renew("a", "vllm-serve")
    world.ready_at = world.now + 300
    assert world.is_left_alone()


@both_executors
@pytest.mark.parametrize("node", ["a", "b"])
def test_after_a_reboot_of_one_node_all_ranks_restart(layout, node):
    world = World(layout)
    world.renew(node)
    world.answers = False
    if node == "a":
        world.memory = Memory()
    assert world.recovers(within=8).endswith(f"on {node} started anew without the other ranks")


@both_executors
def test_after_a_reboot_of_all_the_first_waits_for_the_last(layout):
    world = World(layout, load=5000, settle=0)
    world.away.add("b")
    assert world.run(4000) == "waiting"
    world.away.clear()
    assert world.is_left_alone(1100)
    assert world.verdict.state == "serving"


@every_layout
def test_a_start_that_waits_for_a_flash_is_not_overdue(layout):
    world, node = World(layout, load=3000, settle=0), list(layout)[-1]
    world.extra[node]["waits_for"] = FLASH
    assert world.run(2500) == "waiting"
    assert world.verdict.detail == f"{node} is flashing its ConnectX-7."
    world.extra[node].clear()
    assert (world.is_left_alone(600), world.verdict.state) == (True, "serving")


@both_executors
def test_a_new_watchdog_leaves_a_serving_replica_with_old_crashes_alone(layout):
    world = World(layout, load=0, settle=0)
    world.renew("a", "vllm-serve", restarts=3)
    assert world.is_left_alone()


def test_a_silent_watchdog_does_not_stop_a_replica_that_serves():
    world = World(RAY)
    world.away.add("b")
    assert world.is_left_alone()
    assert (world.verdict.state, world.verdict.detail) == ("serving", "But b does not answer.")


@both_executors
def test_absences_use_up_no_attempts(layout):
    world = World(layout)
    for _ in range(2 * LIMITS.restarts):
        starts = world.times("start")
        world.away.add("b")
        world.hang()
        assert world.run(3000) == "waiting"
        assert world.times("start") == starts
        world.away.clear()
        assert world.run(40) == "serving"
        assert world.times("stop")[-1] < world.times("start")[-1]
    assert world.memory.strikes == 0


@pytest.mark.parametrize(
    ("extra", "state"),
    [
        ({"carrier": {"10.0.0.0/24": False}}, "waiting"),
        ({"lost_addresses": ["10.0.0.2"]}, "waiting"),
        ({"carrier": {"10.0.9.0/24": False}}, "serving"),
    ],
)
def test_it_waits_for_a_cable_of_its_own_replica_though_the_lan_still_answers(extra, state):
    world = World(RAY)
    world.extra["a"]["carrier"] = {"10.0.0.0/24": True}
    world.extra["b"].update(extra)
    world.hang()
    assert world.run(600) == state


def test_a_lead_that_rebooted_during_a_restart_finishes_it():
    world = World(NATIVE)
    world.set("b", "stopped")
    world.extra["b"]["parked"] = True
    world.memory, world.answers = Memory(), False
    assert world.recovers(within=2) == "an earlier restart left b stopped"


def crash_loop(layout):
    world = World(layout)
    world.each_round = lambda: world.extra["a"]["parked"] or world.set("a", "crashed")
    assert world.run(3000) == "gave_up"
    world.each_round = None
    return world


@every_layout
def test_a_crash_loop_backs_off_and_ends_with_the_ranks_stopped(layout):
    world = crash_loop(layout)
    pauses = [start - begin for begin, start in zip(world.times("begin"), world.times("start"), strict=False)]
    assert pauses == [2, 6, 10, 20, 40]
    assert "Gave up after 5 restarts" in world.verdict.detail
    assert {unit.state for unit in world.units.values()} == {"stopped"}


@both_executors
@pytest.mark.parametrize("how", ["run", "reboot"])
def test_a_run_or_a_reboot_is_a_fresh_start(layout, how):
    world = crash_loop(layout)
    if how == "run":
        world.start()
    else:
        world.renew("b")
        world.extra["b"]["parked"] = False
    assert world.run(60) == "serving"
    assert world.memory.strikes == 0


@pytest.mark.parametrize(("served", "state"), [(400, "serving"), (100, "gave_up")])
def test_only_restarts_that_did_not_last_count(served, state):
    world = World(RAY)
    for _ in range(LIMITS.restarts + 1):
        world.set("b", "crashed")
        world.run(served)
    assert world.verdict.state == state
