"""The tests run in order on one pair: on Ray, and after a crash loop on the native executor."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.mishaps import FAULTS, await_state, watchdog
from lab.owner import eventually

PATIENCE = 10


@pytest.fixture(scope="module", autouse=True)
def unaided(lab, owner):
    owner.set(spark_watchdog_patience=PATIENCE)
    await_state(owner, "serving")
    lab.mirror.offline()
    yield
    lab.mirror.reset()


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
        document = owner.deployment(node)
        for unit in document["units"].values():
            unit["env"] |= env
        script = "cd /etc/gb10 && cat > next && mv next deployment.json"
        owner.lab.exec(node, "sh", "-c", script, stdin=json.dumps(document))


def pull_cable(owner):
    owner.lab.unplug("spark1:0")
    try:
        assert "when all are there" in await_state(owner, "waiting")["detail"]
    finally:
        owner.lab.cable("spark1:0", "spark2:0")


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

    @pytest.mark.parametrize("nodes", ["spark2", "spark1", "spark1 spark2"])
    def test_serving_returns_after_a_reboot(self, lab, owner, nodes):
        lab.reboot(*nodes.split())
        serves_again(owner)


class TestOnRay(BothExecutors):
    def test_a_killed_ray_head(self, owner):
        assert "ended" in recovers(owner, FAULTS["killed Ray head"])["reason"]

    def test_a_full_queue_and_a_long_prompt_are_left_alone(self, owner):
        before = owner.invocations()
        with ThreadPoolExecutor(8) as pool:
            queued = [pool.submit(complete, owner, prompt="Go", max_tokens=130, ignore_eos=True) for _ in range(8)]
        assert [each.result()["completion_tokens"] for each in queued] == [130] * 8
        assert complete(owner, prompt="a " * 8000, max_tokens=1)["prompt_tokens"] == 8000
        assert owner.invocations() == before

    def test_a_stop_by_hand_holds(self, owner):
        owner.sh("spark1", "systemctl stop vllm-serve")
        assert await_state(owner, "stopped")["detail"] == "vllm-serve on spark1 was stopped."
        time.sleep(PATIENCE)
        assert owner.sh("spark1", "systemctl is-active vllm-serve", check=False) == "inactive"

    def test_a_slow_load_is_left_alone(self, owner):
        restarts = watchdog(owner)["restarts"]
        in_next_start(owner, FAKE_VLLM_START_SECONDS=str(PATIENCE + 2))
        owner.sh("spark1", "systemctl start vllm-serve")
        await_state(owner, "loading")
        assert serves_again(owner)["restarts"] == restarts

    def test_a_crash_loop_ends_in_a_stated_give_up(self, owner):
        in_next_start(owner, FAKE_VLLM_START_SECONDS="0", FAKE_VLLM_FAULT="crash")
        FAULTS["killed rank"](owner)
        for node in owner.lab.nodes:
            assert "Gave up after 5 restarts" in await_state(owner, "gave_up", 240, node)["detail"]
            eventually(lambda node=node: not owner.sh(node, "pgrep -u gb10", check=False))
        assert "Gave up" in owner.sh("spark1", "journalctl -u gb10-watchdog --priority=err")


def test_a_run_is_a_fresh_start(owner):
    owner.set(spark_executor="native")
    owner.play()
    assert "--nnodes=2" in owner.deployment("spark1")["units"]["vllm-serve"]["argv"]
    serves_again(owner)


class TestNative(BothExecutors):
    def test_a_run_that_finds_the_server_frozen_ends_well(self, owner, background):
        restarts = watchdog(owner)["restarts"]
        run = background()
        run.until("Compare what runs")
        FAULTS["frozen server"](owner)
        run.success()
        assert serves_again(owner)["restarts"] == restarts + 1

    def test_a_hold_that_a_killed_run_left_is_lifted(self, owner):
        hold = "import sys; sys.path[:0] = ['/opt/gb10/bin/gb10-node']; import gb10_node.gateway as g; "
        owner.lab.exec("spark1", "python3", "-c", hold + "g.hold(['spark1'])")
        assert not owner.ask(seconds=3)
        owner.sh("spark1", """echo '{"format": 1, "since": {"spark1": 1}}' > /run/gb10/gateway/holds.json""")
        serves_again(owner)

    def test_its_port_is_closed_to_the_lan(self, lab, owner):
        assert ":8872" in owner.sh("spark2", "ss -Htln")
        assert lab.exec("lan", "curl", "-sm3", "http://spark2:8872", check=False).returncode == 7

    def test_switching_it_off_leaves_the_ranks_alone(self, owner):
        before = owner.invocations()
        with owner.trying(spark_watchdog=False):
            owner.play()
        assert owner.invocations() == before
        for node in owner.lab.nodes:
            assert not owner.sh(
                node, "find /etc/systemd /etc/gb10 /run -name '*watchdog*'; pgrep -f 'node [w]atchdog'", check=False
            )
