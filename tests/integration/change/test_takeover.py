"""Clusters that earlier releases have installed and changed are taken over. It needs the git history."""

import json
import time

import pytest

from lab.clients import team, traffic
from lab.situations.released import LAST_OF_0_1_0, unpack
from lab.starts import Bare

KEPT = """
cd /etc/gb10 && sha256sum api-key engine-key ray-token
find /var/lib/gb10/models /opt/gb10/nccl /opt/gb10/releases /etc/netplan -type f \
    '(' -name '*.safetensors' -o -name 'libnccl*' -o -name pyvenv.cfg -o -name '*.yaml' ')' \
    -printf '%p %i %T@\\n' | sort
"""
OWN = {"PGPASSWORD": "set-by-the-owner", "SOME_TOKEN": "set-by-the-owner-too"}


@pytest.fixture
def installed(lab, owner, tmp_path_factory):
    """What each node has to keep, once the first release has installed 0.31.0 and upgraded to 0.32.0."""
    tree = tmp_path_factory.mktemp("released")
    released = unpack(tree) | {"ANSIBLE_CALLBACK_PLUGINS": f"{tree}/lab/shortcuts/callbacks"}
    owner.set(spark_env=OWN)
    owner.play(f"{tree}/site.yml", **released)
    owner.set(spark_vllm_version="0.32.0")
    owner.play(f"{tree}/upgrade.yml", **released)
    assert "network-online.target gb10" in owner.sh("spark1", "systemctl cat vllm-serve")  # as only that release wrote
    lab.mirror.clear_log()
    return {node: owner.sh(node, KEPT) for node in lab.nodes}


def engine_environment(owner):
    return owner.sh("spark1", "cat /proc/$(systemctl show --value -p MainPID vllm-serve)/environ").split("\0")


def it_is_read_as_it_is(owner):
    status = json.loads(owner.gb10("status", "--json").output)
    assert (status["state"], status["deployed_by"]) == ("serving", "0.1.0")
    assert owner.gb10("endpoint", "--key").output.strip() == owner.sh("spark1", "cat /etc/gb10/api-key")


def it_is_taken_over_with_one_restart_and_nothing_fetched_or_built(lab, owner, installed):
    since = time.time()
    text = owner.play().text
    assert owner.sh("spark1", f"journalctl -u vllm-serve --since @{since}").count("Starting vllm-serve from") <= 1
    assert "damaged" not in text
    assert {node: owner.sh(node, KEPT) for node in lab.nodes} == installed
    assert lab.mirror.requests(".") == []
    assert owner.versions() == {"0.32.0"}
    assert {f"{name}={value}" for name, value in OWN.items()} <= set(engine_environment(owner))
    assert "Paris" in owner.ask()
    assert owner.play().changed == 0


def a_rollback_still_leads_to_the_release_before_the_upgrade(lab, owner, *options):
    kept = {node: owner.sh(node, KEPT) for node in lab.nodes}
    owner.play("rollback.yml", *options)
    assert owner.versions("spark1") == {"0.31.0"}
    assert {f"{name}={value}" for name, value in OWN.items()} <= set(engine_environment(owner))
    assert "Paris" in owner.ask()
    assert {node: owner.sh(node, KEPT) for node in lab.nodes} == kept


def a_second_model_comes_without_a_restart_of_the_first(owner):
    team.publish(owner)
    models = {name: team.MODELS[name] for name in ("chat", "embed")}
    before = owner.invocations()
    owner.set(spark_model=None, spark_models=models)
    owner.play()
    assert [team.status_of(owner, name) for name in ("lab/tiny-chat", "chat", "embed")] == [200] * 3
    assert owner.invocations() == before


@pytest.mark.starts_from(Bare())
@pytest.mark.parametrize("grows", [False, pytest.param(True, marks=pytest.mark.rare)], ids=["alone", "with_a_second"])
def test_a_cluster_of_the_first_release_is_taken_over(lab, owner, installed, grows):
    it_is_read_as_it_is(owner)
    it_is_taken_over_with_one_restart_and_nothing_fetched_or_built(lab, owner, installed)
    if grows:
        a_second_model_comes_without_a_restart_of_the_first(owner)
    a_rollback_still_leads_to_the_release_before_the_upgrade(lab, owner, *["-e", "spark_only=chat"] * grows)
    if grows:
        assert [team.status_of(owner, name) for name in ("chat", "embed")] == [200, 200]


def holdings(owner):
    """Return what a takeover must leave as it is: the files, the named keys, the history and every running rank."""
    more = "sha256sum /etc/gb10/keys/*; systemctl show -p Id,InvocationID 'vllm-serve*' 'ray-*' | sort"
    found = {node: owner.sh(node, f"{KEPT}\n{more}") for node in owner.lab.nodes}
    return found | {
        "history": owner.sh("spark1", "stat -c '%i %W' $(find /var/lib/private/gb10-prometheus -name 00000000)")
    }


@pytest.mark.starts_from(Bare())
def test_a_team_that_the_last_release_has_rolled_back_is_taken_over(lab, owner, tmp_path):
    released = unpack(tmp_path, LAST_OF_0_1_0) | {"ANSIBLE_CALLBACK_PLUGINS": f"{tmp_path}/lab/shortcuts/callbacks"}
    team.publish(owner)
    models = {name: team.MODELS[name] for name in ("chat", "embed", "rerank")}
    models["chat"] = models["chat"] | {"memory": 0.6}
    owner.set(spark_model=None, spark_models=models, spark_api_keys=team.KEYS, spark_monitoring=True)
    owner.play(f"{tmp_path}/site.yml", **released)
    team.edit(owner, "embed", vllm_version="0.32.0")
    owner.play(f"{tmp_path}/site.yml", "-e", "spark_only=embed", **released)
    owner.play(f"{tmp_path}/rollback.yml", "-e", "spark_only=embed", **released)
    laptop, held = f"Authorization: Bearer {team.key(owner, 'laptop')}", holdings(owner)
    assert team.call(owner, "/pause?model=chat", {"model": "chat"}, laptop)[0] != 403

    assert "brings back a change that was rolled back for embed" in owner.play(fails=True).text
    team.edit(owner, "embed", vllm_version="0.31.0")
    with traffic.steady(owner, clients=1, model="chat", tokens=400) as streams:
        owner.play()
    # The old router's socket ends with it, so a request may be refused for a moment. No stream is cut.
    assert [each for each in streams if each["error"] and "Error code: 503" not in each["error"]] == []
    assert (holdings(owner), owner.versions()) == (held, {"0.31.0"})
    assert team.call(owner, "/pause?model=chat", {"model": "chat"}, laptop)[0] == 403
    owner.gb10("rollback", "embed")
    assert owner.versions("spark2") == {"0.31.0", "0.32.0"}
    assert [team.status_of(owner, name, laptop) for name in models] == [200] * 3
    assert "laptop,rerank,1," in owner.gb10("usage", "--csv").output
