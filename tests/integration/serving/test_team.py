"""Several models at one address. `chat` was the cluster's spark_model, and has not restarted since."""

import json
import tarfile
from pathlib import Path

import pytest

from lab.clients import team
from lab.clients.team import call, key, status_of

SCENES = "".join(
    Path(__file__).with_name(name).read_text() for name in ("route_cases.py", "websocket_echo.py", "router_scenes.py")
)
pytestmark = pytest.mark.starts_from(team.TEAM)


def bearer(owner, name):
    return f"Authorization: Bearer {key(owner, name)}"


def listed(owner, header=None):
    return [card["id"] for card in json.loads(call(owner, "/v1/models", header=header)[1])["data"]]


@pytest.mark.leaves_as_found
def test_requests_go_by_their_model(owner):
    names = ("chat", "default", "lab/tiny-chat", "embed", "coder", "nobody")
    assert [status_of(owner, name) for name in names] == [200, 200, 200, 200, 503, 404]
    assert listed(owner) == ["chat", "default", "embed"]
    error = json.loads(call(owner, "/v1/embeddings", {"model": "nobody"})[1])["error"]
    assert (error["code"], "chat, default, embed, coder, rerank" in error["message"]) == ("model_not_found", True)
    assert 'model_name="embed"' in call(owner, "/metrics?model=embed")[1]
    assert 'model_name="embed"' in call(owner, "/metrics/spark2")[1]
    assert 'model_name="lab/tiny-chat"' in call(owner, "/metrics/spark1")[1]


@pytest.mark.leaves_as_found
def test_each_key_has_its_own_reach_and_is_logged_by_name(owner):
    indexer, grafana = bearer(owner, "indexer"), bearer(owner, "grafana")
    assert status_of(owner, "chat", f"X-Api-Key: {key(owner, 'laptop')}") == 200
    assert status_of(owner, "chat", "X-Api-Key: wrong") == 401
    assert (status_of(owner, "embed", indexer), listed(owner, indexer)) == (200, ["embed"])
    assert status_of(owner, "chat", f"{indexer}\nX-Gb10-Key: main\nX-Gb10-Backend: replicas") == 403
    assert call(owner, "/metrics?model=chat", header=indexer)[0] == 403
    assert (call(owner, "/metrics/spark1", header=grafana)[0], status_of(owner, "chat", grafana)) == (200, 403)
    log = owner.sh("spark1", "journalctl --sync; journalctl -o cat -u gb10-gateway -u gb10-router")
    assert "key=laptop model=chat method=POST path=/v1/chat/completions status=200 " in log
    assert "key=indexer model=embed method=POST path=/v1/embeddings status=200 " in log
    assert [secret for secret in ("France", key(owner), key(owner, "laptop")) if secret in log] == []
    assert owner.sh("spark2", "stat -c %a /etc/gb10/keys/laptop.key") == "600"


@pytest.mark.leaves_as_found
@pytest.mark.parametrize(
    "scene",
    [
        "a_body_arrives_unchanged_and_once",
        "a_named_key_has_only_the_routes_that_use_a_model",
        "bad_bodies_get_a_quick_error_in_json",
        "streams_and_websockets_pass_as_they_come",
        pytest.param("memory_stays_bounded_under_many_large_uploads", marks=pytest.mark.rare),
    ],
)
def test_on_the_head(lab, scene):
    done = lab.exec("spark1", "python3", "-", scene, stdin=SCENES, check=False, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.leaves_as_found
def test_a_second_run_changes_nothing_and_the_commands_know_each_model(owner, tmp_path):
    assert owner.play().changed == 0
    status = json.loads(owner.gb10("status", "--json").output)
    states = {name: (model["state"], model["kind"]) for name, model in status["models"].items()}
    assert (status["ok"], status["notes"]) == (True, [])
    assert states == {
        **{"chat": ("serving", "chat"), "embed": ("serving", "embedding")},
        **dict.fromkeys(("coder", "rerank"), ("standby", None)),
    }
    endpoint = json.loads(owner.gb10("endpoint", "--for", "indexer", "--json").output)
    assert [endpoint[name] for name in ("api_key", "models", "kind")] == [key(owner, "indexer"), ["embed"], "embedding"]
    lines = map(json.loads, owner.gb10("logs", "embed", "--json").output.splitlines())
    assert {line["unit"] for line in lines} == {"vllm-serve-embed", "gb10-watchdog-embed"}
    assert "serving spark2: embed: The model generated a token" in owner.gb10("check").text
    bench = ["--model", "default", "--quick", "--only", "speed", "--json", "--output", str(tmp_path / "bench.json")]
    assert "lab/tiny-chat@" in owner.gb10("bench", *bench).output


def test_a_stopped_model_is_told_from_the_others_and_a_revoked_key_restarts_nothing(owner, tmp_path):
    before, laptop = owner.invocations(), bearer(owner, "laptop")
    owner.gb10("stop", "embed")
    assert (status_of(owner, "embed"), status_of(owner, "chat", laptop)) == (503, 200)
    report = json.loads(owner.gb10("doctor", "--json", "--bundle", str(tmp_path), fails=True).output)
    assert (report["state"], report["model"], report["models"]["chat"]["ok"]) == ("degraded", "embed", True)
    assert "stopped on purpose" in report["cause"]
    with tarfile.open(report["bundle"]) as bundle:
        assert "gb10-doctor/spark2/models/embed/current-boot/vllm-serve.log" in bundle.getnames()
    owner.set(spark_api_keys={"indexer": team.KEYS["indexer"]})
    assert "The key laptop is revoked." in owner.gb10("up").text
    assert (status_of(owner, "embed", bearer(owner, "indexer")), status_of(owner, "chat", laptop)) == (200, 401)
    assert owner.existing("spark2", "/etc/gb10/keys/*") == ["/etc/gb10/keys/indexer.key"]
    assert owner.invocations() == before


@pytest.mark.rare
def test_the_commands_name_a_dead_node_for_each_model(lab, owner, tmp_path):
    lab.poweroff("spark2", hard=True)
    status = json.loads(owner.gb10("status", "--json", fails=True).output)
    assert [model["state"] for model in status["models"].values()] == ["unknown", "standby", "unknown", "standby"]
    assert owner.gb10("doctor", "--bundle", str(tmp_path), fails=True).text.count("spark2 does not answer.") >= 2
    assert json.loads(owner.gb10("endpoint", "embed", "--json").output)["model"] == "embed"
