"""A pair with nobody on call: dead and frozen ranks, a pulled cable, reboots, and what must be left alone."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.clients.sample_request import paste_sample_request
from lab.owner import eventually
from lab.situations.mishaps import FAULTS, await_state, watchdog
from lab.starts import PAIR, Made, installing

PATIENCE = 10
SMALL_STEPS = {"spark_vllm_args": {"max-num-seqs": 1}, "spark_env": {"FAKE_VLLM_CHUNK_TOKENS": 8}}
ON_RAY = Made(PAIR, installing(spark_watchdog_patience=PATIENCE, **SMALL_STEPS))
NATIVE = Made(PAIR, installing(spark_watchdog_patience=PATIENCE, spark_executor="native"))


@pytest.fixture(autouse=True)
def unaided(lab, owner):
    await_state(owner, "serving")
    lab.mirror.offline()


def serves_again(owner):
    assert "Paris" in eventually(lambda: owner.ask(seconds=3), 120)
    assert owner.versions() == {"0.31.0"}
    return await_state(owner, "serving")


def recovers(owner, mishap):
    """All units of both nodes have to be new."""
    before, restarts = owner.invocations(), watchdog(owner)["restarts"]
    mishap(owner)
    eventually(lambda: watchdog(owner)["restarts"] > restarts, 90)
    status = serves_again(owner)
    assert set(" ".join(before.values()).split()) & set(" ".join(owner.invocations().values()).split()) <= {
        "InvocationID="
    }
    assert status["restarts"] == restarts + 1
    return status["last_restart"]


def in_next_start(owner, **env):
    """Change the engine's behaviour without a run."""
    for node in owner.lab.nodes:
        document = {"format": 1, "env": owner.variables(node) | env}
        script = "cd /etc/gb10 && cat > next && mv next secret-env.json"
        owner.lab.exec(node, "sh", "-c", script, stdin=json.dumps(document))


def in_next_step(owner, order):
    home = owner.deployment("spark2")["units"]["ray-worker"]["env"]["HOME"]
    owner.sh("spark2", f"echo {order} > {home}/next-step")


def pull_cable(owner):
    owner.lab.unplug("spark1:0")
    try:
        assert "when all are there" in await_state(owner, "waiting")["detail"]
    finally:
        owner.lab.cable("spark1:0", "spark2:1")


def complete(owner, **body):
    key = owner.sh("spark1", "cat /etc/gb10/api-key")
    curl = ["curl", "-sf", "-m120", "-H@-", "--json", json.dumps(body), "http://spark1:8000/v1/completions"]
    return json.loads(owner.lab.exec("lan", *curl, stdin=f"Authorization: Bearer {key}").stdout)["usage"]


class BothExecutors:
    @pytest.mark.parametrize("fault", ["killed rank", "frozen rank"])
    def test_a_lost_rank_restarts_all(self, owner, fault):
        last = recovers(owner, FAULTS[fault])
        assert ("on spark2 is frozen" in last["reason"]) == (fault == "frozen rank")
        for node in owner.lab.nodes:
            assert json.loads(owner.sh(node, f"cat {last['evidence']}/reason.json"))["reason"] == last["reason"]
            assert "from the release 0.31.0" in owner.sh(node, f"cat {last['evidence']}/*.log")

    def test_it_waits_for_a_pulled_cable(self, owner):
        recovers(owner, pull_cable)

    @pytest.mark.parametrize("node", ["spark2", pytest.param("spark1", marks=pytest.mark.rare)])
    def test_serving_returns_after_a_reboot(self, lab, owner, node):
        lab.reboot(node)
        serves_again(owner)


@pytest.mark.starts_from(ON_RAY)
@pytest.mark.leaves_as_found
class TestOnRay(BothExecutors):
    @pytest.mark.rare
    def test_a_killed_ray_head(self, owner):
        assert "ended" in recovers(owner, FAULTS["killed Ray head"])["reason"]

    @pytest.mark.rare
    def test_a_full_queue_and_a_long_prompt_are_left_alone(self, owner):
        before = owner.invocations()
        with ThreadPoolExecutor(8) as pool:
            queued = [pool.submit(complete, owner, prompt="Go", max_tokens=130, ignore_eos=True) for _ in range(8)]
        assert [each.result()["completion_tokens"] for each in queued] == [130] * 8
        assert complete(owner, prompt="a " * 8000, max_tokens=1)["prompt_tokens"] == 8000
        assert owner.invocations() == before

    def test_a_compile_inside_a_rank_is_waited_for(self, owner):
        before = owner.invocations()
        in_next_step(owner, f"compile {2 * PATIENCE}")
        eventually(lambda: "compiling" in watchdog(owner)["detail"], 30)
        assert complete(owner, prompt="Go", max_tokens=1)["completion_tokens"] == 1
        assert owner.invocations() == before

    @pytest.mark.rare
    def test_a_rank_that_spins_is_not(self, owner):
        assert recovers(owner, lambda _: in_next_step(owner, "spin"))["reason"].startswith("no token came for 8 s")

    @pytest.mark.rare
    def test_a_stop_by_hand_holds_and_a_slow_load_is_left_alone(self, owner):
        owner.sh("spark1", "systemctl stop vllm-serve")
        assert await_state(owner, "stopped")["detail"] == "vllm-serve on spark1 was stopped."
        time.sleep(PATIENCE)
        assert owner.unit_property("spark1", "vllm-serve") == "inactive"

        restarts = watchdog(owner)["restarts"]
        in_next_start(owner, FAKE_VLLM_START_SECONDS=str(PATIENCE + 2))
        owner.sh("spark1", "systemctl start vllm-serve")
        await_state(owner, "loading")
        assert serves_again(owner)["restarts"] == restarts
        in_next_start(owner, FAKE_VLLM_START_SECONDS="0")


@pytest.mark.rare
@pytest.mark.starts_from(ON_RAY)
def test_a_crash_loop_ends_in_a_stated_give_up_and_a_run_is_a_fresh_start(owner):
    in_next_start(owner, FAKE_VLLM_FAULT="crash")
    FAULTS["killed rank"](owner)
    for node in owner.lab.nodes:
        assert "Gave up after 5 restarts" in await_state(owner, "gave_up", 240, node)["detail"]
        eventually(lambda node=node: not owner.processes(node, "-u gb10"))
    assert "Gave up" in owner.sh("spark1", "journalctl -u gb10-watchdog --priority=err")
    owner.play()
    serves_again(owner)


@pytest.mark.rare
@pytest.mark.starts_from(NATIVE)
@pytest.mark.leaves_as_found
class TestNative(BothExecutors):
    def test_a_run_that_finds_the_server_frozen_ends_well(self, owner, background):
        restarts = watchdog(owner)["restarts"]
        run = background()
        run.reach("survey")
        FAULTS["frozen server"](owner)
        run.success()
        assert serves_again(owner)["restarts"] == restarts + 1

    def test_a_hold_that_a_killed_run_left_is_lifted(self, owner):
        hold = "import sys; sys.path[:0] = ['/opt/gb10/bin/gb10-node']; import gb10_node.gateway.routing as g; "
        owner.lab.exec("spark1", "python3", "-c", hold + "g.hold(g.Slot(''), ['spark1'])")
        assert not owner.ask(seconds=3)
        owner.sh("spark1", """echo '{"format": 1, "since": {"spark1": 1}}' > /run/gb10/gateway/holds.json""")
        serves_again(owner)


@pytest.mark.rare
@pytest.mark.starts_from(NATIVE)
@pytest.mark.leaves_as_found
def test_native_ranks_recover_too_and_the_watchdogs_port_is_closed_to_the_lan(lab, owner):
    recovers(owner, FAULTS["killed rank"])
    assert ":8872" in owner.sh("spark2", "ss -Htln")
    assert lab.exec("lan", "curl", "-sm3", "http://spark2:8872", check=False).returncode == 7


@pytest.mark.rare
@pytest.mark.starts_from(NATIVE)
def test_switching_the_watchdog_off_leaves_the_ranks_alone(owner):
    before = owner.invocations()
    with owner.trying(spark_watchdog=False):
        owner.play()
    assert owner.invocations() == before
    for node in owner.lab.nodes:
        find = "find /etc/systemd /etc/gb10 /run -ignore_readdir_race -name '*watchdog*' -not -path '/run/gb10/code/*'"
        assert owner.sh(node, find) == ""
        assert owner.processes(node, "-f 'node [w]atchdog'") == []


@pytest.mark.rare
def test_a_start_outlasts_its_timeout_while_another_rank_compiles(owner):
    """spark2 compiles while it loads and again in the first request, and no watchdog runs."""
    env = {"FAKE_VLLM_COMPILE_SECONDS": 35, "FAKE_VLLM_KIND": "transcription"}
    with owner.trying(spark_executor="native", spark_watchdog=False, spark_start_timeout=30, spark_env=env):
        text = owner.gb10("up").text
    assert re.search(r"spark2 .{0,30}compiling kernels, [1-9]\d* files so far", text)
    assert "waiting for a rank that is compiling" in text
    assert "/v1/audio/transcriptions" in text
    assert json.loads(owner.gb10("status", "--json").output)["kind"] == "transcription"
    assert "text" in paste_sample_request(owner)
