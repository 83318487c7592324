"""Two models that take turns on a pair, beside one that stays. No controller takes part in a load."""

import json
import re
import time

import pytest

from lab.clients import team
from lab.clients.crowd import Request, chat, send, sending
from lab.clients.floating import ADDRESS
from lab.owner import eventually
from lab.starts import PAIR, Copied, Made

MODELS = {
    "chat": team.MODELS["chat"] | {"on_request": True},
    "coder": {"model": "lab/tiny-coder", "on_request": True, "aliases": ["claude-*"], "idle_minutes": 0.2},
    "embed": team.MODELS["embed"],
    "huge": {"model": "lab/tiny-rerank", "nodes": ["spark2"], "memory": 0.85, "on_request": True},
}


def found(owner):
    team.publish(owner)
    owner.set(spark_model=None, spark_models=MODELS, spark_api_keys=team.KEYS)
    assert "So no request can load huge." in owner.play().text


pytestmark = pytest.mark.starts_from(Copied("on-request", Made(PAIR, found)))


def ask(owner, model, tokens=2, name=None, **more):
    return Request(team.key(owner, name), chat(model, tokens), **more)


def states(owner):
    report = json.loads(owner.gb10("status", "--json", fails=None).output)
    return {name: each["state"] for name, each in report["models"].items()}


def doctor(owner, folder, fails=False):
    return owner.gb10("doctor", f"--bundle={folder / f'{time.time_ns()}.tar.gz'}", fails=fails).text


def is_enabled(owner, unit):
    return bool(owner.existing("spark1", f"/etc/systemd/system/multi-user.target.wants/{unit}.service"))


def test_a_request_swaps_models_and_an_idle_one_gives_its_room_back(owner):
    embed = owner.unit_property("spark2", "vllm-serve-embed", "InvocationID")
    assert states(owner) == {"chat": "serving", "coder": "on_request", "embed": "serving", "huge": "on_request"}
    forbidden, too_large = send(owner, ask(owner, "coder", name="indexer"), ask(owner, "huge"))
    assert (forbidden.status, too_large.status) == (403, 503)
    assert "has no room" in too_large.error["message"] and "embed" in too_large.error["message"]
    assert not is_enabled(owner, "vllm-serve-coder")

    stream, loaded, back = send(owner, ask(owner, "chat", 400), ask(owner, "claude-9", at=1), ask(owner, "chat", at=3))
    assert (len(stream.events), loaded.headers["x-gb10-model"], back.status) == (401, "coder", 200)
    assert stream.end < loaded.arrivals[0] < back.arrivals[0] - 25  # coder has had its least time
    assert owner.play().changed == 0

    owner.gb10("use", "coder", "embed", "--yes")
    eventually(lambda: not is_enabled(owner, "vllm-serve-coder"), 90)
    eventually(lambda: not owner.existing("spark1", "/var/lib/gb10/swap.json"))
    assert owner.play().changed == 0
    assert states(owner) == {"chat": "on_request", "coder": "on_request", "embed": "serving", "huge": "on_request"}
    assert owner.unit_property("spark2", "vllm-serve-embed", "InvocationID") == embed

    owner.gb10("stop", "coder")
    (stopped,) = send(owner, ask(owner, "coder"))
    assert (stopped.status, "is stopped" in stopped.error["message"]) == (503, True)
    owner.gb10("start", "coder", "--yes")
    eventually(lambda: send(owner, ask(owner, "coder"))[0].status == 200)


@pytest.mark.rare
def test_a_load_that_fails_brings_the_other_back_and_is_not_repeated(owner, tmp_path):
    team.edit(owner, "coder", env={"FAKE_VLLM_FAULT": "wrong"})
    owner.play()
    (failed,) = send(owner, ask(owner, "coder"))
    assert (failed.status, "answers wrongly" in failed.error["message"]) == (503, True)
    assert states(owner)["chat"] == "serving"
    started = owner.unit_property("spark1", "vllm-serve", "InvocationID")
    assert [each.status for each in send(owner, ask(owner, "coder"), ask(owner, "chat", at=3))] == [503, 200]
    assert owner.unit_property("spark1", "vllm-serve", "InvocationID") == started
    assert re.search("could not be loaded.*answers wrongly", doctor(owner, tmp_path, fails=True))
    team.edit(owner, "coder", env={})
    owner.play()
    doctor(owner, tmp_path)
    assert send(owner, ask(owner, "coder"))[0].status == 200


@pytest.mark.rare
def test_a_load_outlasts_the_heads_power_cut_and_gives_way_to_a_run(lab, owner):
    team.edit(owner, "coder", env={"FAKE_VLLM_START_SECONDS": 12}, idle_minutes=None)
    owner.play()
    with sending(owner, [ask(owner, "coder", patience=20)]):
        eventually(lambda: is_enabled(owner, "vllm-serve-coder"))
        lab.poweroff("spark1")
    lab.poweron("spark1")
    eventually(lambda: send(owner, ask(owner, "chat"))[0].status == 200, 240)
    assert not is_enabled(owner, "vllm-serve-coder")
    time.sleep(30)
    with sending(owner, [ask(owner, "coder")]) as answers:
        eventually(lambda: is_enabled(owner, "vllm-serve-coder"), 120)
        owner.play()
    assert (answers[0].status, states(owner)["coder"], states(owner)["chat"]) == (200, "serving", "on_request")


@pytest.mark.rare
def test_the_commands_work_while_no_model_is_loaded(owner, tmp_path):
    models = {name: MODELS[name] | {"idle_minutes": 0.2} for name in ("chat", "coder")}
    owner.set(spark_models=models, spark_api_keys={})
    owner.gb10("up", "--yes")
    eventually(lambda: states(owner) == {"chat": "on_request", "coder": "on_request"}, 90)
    owner.play()
    assert "doctor" not in owner.gb10("status").text
    verdict = doctor(owner, tmp_path)
    assert (verdict.count("It is not loaded"), "undone" in verdict) == (2, False)
    saved = tmp_path / "bench.json"
    owner.gb10("bench", "--quick", "--model=coder", "--only=speed", f"--output={saved}")
    assert "lab/tiny-coder@" in saved.read_text() and re.search(r'"max_model_len": \d', saved.read_text())


@pytest.mark.rare
def test_each_gateway_loads_and_a_lent_node_gets_no_model(owner):
    models = {name: MODELS[name] | {"idle_minutes": None} for name in ("chat", "coder")}
    owner.set(spark_models=models, spark_api_keys={}, spark_api_address=ADDRESS, spark_nodes_per_replica=1)
    owner.gb10("up", "--yes")
    with sending(owner, [ask(owner, "coder")], owner.lab.address("spark1")) as first:
        (second,) = send(owner, ask(owner, "coder"), host=owner.lab.address("spark2"))
    assert (first[0].status, second.status) == (200, 200)
    began = time.monotonic()
    assert send(owner, ask(owner, "chat"), host=owner.lab.address("spark2"))[0].status == 200
    assert send(owner, ask(owner, "coder"), host=owner.lab.address("spark1"))[0].status == 200
    assert time.monotonic() - began > 50  # each has had its least time
    owner.gb10("lend", "spark2", "--yes")
    assert send(owner, ask(owner, "chat"))[0].status == 200
    assert not owner.existing("spark2", "/etc/systemd/system/multi-user.target.wants/vllm-serve.service")
    owner.gb10("reclaim", "spark2", "--yes")
    assert states(owner) == {"chat": "serving", "coder": "on_request"}
