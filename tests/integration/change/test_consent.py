"""A team's cluster meets the quick start of somebody who does not have its inventory."""

import json
import subprocess

import pytest
import yaml

from lab.clients import team
from lab.engines.fake import MODEL
from lab.terminal import answering

KEYS = {name: {} for name in ("ann", "bob", "grafana", "indexer", "laptop")}
HOLDINGS = "cd /etc/gb10 && sha256sum api-key keys/*.key gateway/haproxy.cfg && find /var/lib/private -maxdepth 1"
LOSSES = (
    "This run turns HTTPS into plain HTTP",
    "This run deletes the history that monitoring has stored on spark1",
    "This run deletes every named key: ann, bob, grafana, indexer, laptop.",
)


def with_tls_keys_and_monitoring(owner, folder):
    certificate, key = folder / "tls.crt", folder / "tls.key"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=spark1 -out {certificate} -keyout {key}"
    subprocess.run(request.split(), check=True, capture_output=True)
    team.publish(owner)
    owner.set(spark_tls_certificate=str(certificate), spark_tls_key=str(key), spark_monitoring=True)
    owner.set(spark_api_keys=KEYS)
    owner.play()


def the_quick_start_warns_and_then_fails_without_a_change(lab, owner, folder, losses):
    for node in lab.nodes:  # as if an earlier release had set it up, which recorded no inventory
        owner.sh(node, "rm /var/lib/gb10/inventories.json")
    before = owner.sh("spark1", HOLDINGS), owner.invocations()
    hosts = [f"{owner.get('ansible_user')}@{lab.address(node)}" for node in lab.nodes]
    key, ssh = owner.get("ansible_ssh_private_key_file"), owner.get("ansible_ssh_common_args")
    options = ["-i", str(folder), "--model", MODEL, "--private-key", key, "--ssh-common-args", ssh]
    text = owner.finish(owner.start("gb10", "init", *hosts, *options)).text
    assert f"a cluster is already installed on {', '.join(hosts)}." in text
    given = yaml.safe_load(lab.hosts_file.read_text())["spark"]["vars"]
    teams = ("spark_tls", "spark_monitoring", "spark_api_keys", "spark_models", "spark_serve", "ansible_")
    (folder / "group_vars").mkdir()
    (folder / "group_vars/spark.yml").write_text(
        json.dumps({k: v for k, v in given.items() if not k.startswith(teams)})
    )
    text = owner.finish(owner.start("gb10", "up", "-i", str(folder)), fails=True).text
    assert [loss for loss in losses if loss not in text] == []
    assert "There is no terminal to ask on, so nothing was changed" in text
    assert (owner.sh("spark1", HOLDINGS), owner.invocations()) == before


def one_key_is_revoked_with_nobody_to_ask(owner):
    owner.set(spark_api_keys={name: {} for name in KEYS if name != "bob"})
    assert "This run deletes named keys that spark_api_keys no longer has: bob." in owner.play().text
    assert len(owner.existing("spark2", "/etc/gb10/keys/*.key")) == 4


def a_yes_at_the_terminal_lets_it_all_go(lab, owner):
    owner.set(spark_tls_certificate=None, spark_tls_key=None, spark_monitoring=None, spark_api_keys=None)
    done = answering(lab, "yes", "gb10", "up")
    assert done.status == 0, done.output
    assert owner.existing("spark1", "/etc/gb10/keys/*.key", "/var/lib/private/gb10-prometheus") == []
    assert team.status_of(owner, "chat") == 200
    assert "This run" not in owner.play("site.yml", "--check").text


@pytest.mark.starts_from(team.TEAM)
def test_a_strangers_quick_start_loses_no_key(lab, owner, tmp_path):
    lost = "This run deletes every named key: grafana, indexer, laptop."
    the_quick_start_warns_and_then_fails_without_a_change(lab, owner, tmp_path / "sparks", [lost])


@pytest.mark.rare
@pytest.mark.starts_from(team.TEAM)
def test_keys_tls_and_history_go_only_with_consent(lab, owner, tmp_path):
    with_tls_keys_and_monitoring(owner, tmp_path)
    the_quick_start_warns_and_then_fails_without_a_change(lab, owner, tmp_path / "sparks", LOSSES)
    one_key_is_revoked_with_nobody_to_ask(owner)
    a_yes_at_the_terminal_lets_it_all_go(lab, owner)
