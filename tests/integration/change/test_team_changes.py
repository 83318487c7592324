"""Each model of a team changes, fails and returns without the others."""

import json

import pytest

from lab.background import kill
from lab.clients import team, traffic
from lab.clients.team import call, status_of
from lab.owner import eventually
from lab.starts import PAIR

NUMBERED = """
spark_models:
  chat: {model: lab/tiny-chat}
  7: {model: lab/tiny-coder, nodes: [spark1], memory: 0.05, aliases: [007]}
  3.10: {model: lab/tiny-coder, nodes: [spark2], memory: 0.05}
spark_serve: [chat, 7, 3.10]
spark_api_keys: {2027-01-01: {models: [3.10]}}
"""
pytestmark = pytest.mark.starts_from(team.TEAM)


def version(owner, model):
    return json.loads(call(owner, f"/version?model={model}")[1])["version"]


def invocation(owner, unit):
    return owner.unit_property("spark2", unit, "InvocationID")


def another_is_upgraded_and_rolled_back(owner):
    team.edit(owner, "embed", vllm_version="0.32.0")
    assert "Restarts: embed" in owner.play().text
    assert (version(owner, "embed"), version(owner, "chat")) == ("0.32.0", "0.31.0")
    assert "Say which model returns" in owner.gb10("rollback", fails=True).text
    assert 'set vllm_version: "0.31.0" for embed' in owner.gb10("rollback", "embed").text
    assert version(owner, "embed") == "0.31.0"
    team.edit(owner, "embed", vllm_version="0.31.0")


def another_is_killed_and_recovers(owner):
    before = invocation(owner, "vllm-serve-embed")
    owner.sh("spark2", "systemctl kill --signal=KILL vllm-serve-embed")
    eventually(lambda: invocation(owner, "vllm-serve-embed") != before and status_of(owner, "embed") == 200, 120)


def another_is_swapped_and_the_next_run_keeps_that(owner):
    assert "add --yes" in owner.gb10("use", "chat", "rerank", fails=True).text
    owner.gb10("use", "chat", "rerank", "--yes")
    assert owner.play().changed == 0
    assert [status_of(owner, name) for name in ("rerank", "embed")] == [200, 503]


def all_come_back_after_a_reboot_the_largest_first(lab, owner):
    for node, unit in (("spark1", "vllm-serve"), ("spark2", "ray-worker")):
        folder = f"/etc/systemd/system/{unit}.service.d"
        owner.sh(
            node, f"mkdir {folder}; printf '[Service]\\nEnvironment=FAKE_VLLM_START_SECONDS=8' > {folder}/slow.conf"
        )
    lab.reboot(*lab.nodes)
    eventually(lambda: [status_of(owner, name) for name in ("chat", "rerank", "embed")] == [200, 200, 503], 240)

    def when(node, unit, text):
        return float(owner.sh(node, f"journalctl -o short-unix -u {unit} | grep '{text}' | tail -1").split()[0])

    assert when("spark1", "vllm-serve", "Loading weights\\|Starting vLLM server") < when(
        "spark2", "vllm-serve-rerank", "Starting vllm-serve from"
    )


def test_a_model_under_load_loses_no_request_to_what_befalls_another(owner):
    team.publish(owner)
    before = owner.invocations()
    with traffic.steady(owner, clients=1, model="default") as requests:
        another_is_killed_and_recovers(owner)
        another_is_swapped_and_the_next_run_keeps_that(owner)
    assert len(requests) > 10
    assert [request for request in requests if request["error"]] == []
    assert owner.invocations() == before


@pytest.mark.rare
def test_one_model_is_upgraded_and_rolled_back_and_all_return_from_a_reboot(lab, owner):
    team.publish(owner)
    before = owner.invocations()
    another_is_upgraded_and_rolled_back(owner)
    assert owner.invocations() == before
    owner.gb10("use", "chat", "rerank", "--yes")
    all_come_back_after_a_reboot_the_largest_first(lab, owner)


def the_watchdog_brings_it_back_when_the_swap_is_killed(owner, undo):
    owner.set(spark_watchdog_patience=10)
    process = owner.start("gb10", "use", "-i", str(owner.lab.inventory), "coder", "embed", "--yes")
    undo(kill, process)
    eventually(lambda: owner.existing("spark1", "/var/lib/gb10/change-coder.json"), 180)
    kill(process)
    assert status_of(owner, "chat") == 503
    for node in owner.lab.nodes:  # as three minutes later
        owner.sh(node, "sleep 1; touch -d '-4 min' /run/gb10-lock.json")
    eventually(lambda: status_of(owner, "chat") == 200 and not owner.existing("spark1", "/var/lib/gb10/swap.json"), 180)
    assert "its choice is dropped" in owner.gb10("up").text
    assert [status_of(owner, name) for name in ("chat", "coder")] == [200, 503]


def the_alias_follows_the_new_model_and_the_old_one_is_removed(owner):
    owner.set(spark_models={name: team.MODELS[name] for name in ("coder", "embed")}, spark_serve=None)
    owner.play()
    assert [status_of(owner, name) for name in ("chat", "default", "coder")] == [404, 200, 200]
    gone = ("/etc/systemd/system/*rerank*", "/etc/gb10/*rerank*", "/etc/gb10/model.json", "/etc/gb10/deployment.json")
    for node in owner.lab.nodes:
        assert owner.existing(node, *gone, "/etc/systemd/system/ray-worker.service", "/var/lib/gb10/history.json") == []


def the_last_model_serves_alone(owner):
    owner.set(spark_models={"embed": team.MODELS["embed"]})
    owner.play()
    assert (status_of(owner, "embed"), call(owner, "/metrics/spark2")[0]) == (200, 200)


@pytest.mark.rare
def test_the_large_model_returns_from_a_swap_that_is_killed_and_fails(owner, undo):
    team.publish(owner)
    before = invocation(owner, "vllm-serve-embed")
    team.edit(owner, "coder", env={"FAKE_VLLM_FAULT": "crash"})
    the_watchdog_brings_it_back_when_the_swap_is_killed(owner, undo)
    assert invocation(owner, "vllm-serve-embed") == before


@pytest.mark.rare
def test_models_are_removed_while_the_small_one_runs_on(owner):
    team.publish(owner)
    before = invocation(owner, "vllm-serve-embed")
    the_alias_follows_the_new_model_and_the_old_one_is_removed(owner)
    the_last_model_serves_alone(owner)
    assert invocation(owner, "vllm-serve-embed") == before
    owner.play("uninstall.yml", "-e", "spark_confirm=yes")
    for node in owner.lab.nodes:
        assert owner.existing(node, "/etc/systemd/system/gb10*", "/etc/systemd/system/vllm*", "/etc/gb10") == []


def two_models_span_the_same_nodes_and_a_third_moves(owner):
    halves = {name: {"model": team.MODELS[name]["model"], "memory": 0.3} for name in ("chat", "coder")}
    owner.set(spark_models=halves | {"embed": team.MODELS["embed"] | {"nodes": ["spark1"]}}, spark_serve=None)
    assert "/etc/systemd/system/ray-worker-coder.service" in owner.play("site.yml", "--check", "--diff").text
    owner.play()
    assert [status_of(owner, name) for name in ("chat", "coder", "embed")] == [200] * 3
    assert owner.existing("spark2", "/etc/systemd/system/*embed*") == []


def a_change_that_loses_its_power_ends_by_itself(lab, owner, background):
    team.edit(owner, "embed", nodes=["spark2"], vllm_version="0.32.0")
    run = background("-e", "spark_only=embed")
    run.until("Serving: embed")
    run.reach("start")
    run.kill()
    lab.poweroff(*lab.nodes, hard=True)
    lab.poweron(*lab.nodes)
    eventually(lambda: [status_of(owner, name) for name in ("chat", "coder")] == [200] * 2, 300)
    eventually(lambda: "has returned to" in owner.sh("spark1", "cat /var/lib/gb10/change-embed.json"), 300)
    assert (status_of(owner, "embed"), version(owner, "embed")) == (200, "0.31.0")


@pytest.mark.rare
def test_models_that_share_all_nodes_come_back_from_a_power_cut(lab, owner, background):
    team.publish(owner)
    owner.set(spark_watchdog_patience=10)
    two_models_span_the_same_nodes_and_a_third_moves(owner)
    a_change_that_loses_its_power_ends_by_itself(lab, owner, background)


@pytest.mark.rare
@pytest.mark.starts_from(PAIR)
def test_models_and_keys_with_names_like_numbers_are_served_as_typed(lab, owner):
    team.publish(owner)
    owner.set(spark_model=None)
    (lab.inventory / "group_vars").mkdir()
    (lab.inventory / "group_vars/spark.yml").write_text(NUMBERED)
    owner.play()
    assert [status_of(owner, name) for name in ("7", "007", "3.10", "3.1")] == [200, 200, 200, 404]
    header = f"Authorization: Bearer {team.key(owner, '2027-01-01')}"
    assert [status_of(owner, name, header) for name in ("3.10", "7")] == [200, 403]
    owner.gb10("stop", "7")
    assert [status_of(owner, name) for name in ("7", "3.10")] == [503, 200]
