"""Metrics that are always there, and real Prometheus and Alertmanager posting to a webhook of the test's own."""

import json
import re
import time

import pytest
import yaml

from lab.clients import scan, team, webhook
from lab.engines.fake import MODEL
from lab.owner import eventually
from lab.situations.mishaps import FAULTS, await_serving
from lab.starts import STAGED_PAIR
from tests.integration.serving import alert_cases

KEYS = {"laptop": {}, "grafana": {"access": "metrics"}}
PACKAGED = ("prometheus", "prometheus-alertmanager", "prometheus-node-exporter")


def bearer(owner, name):
    return f"Authorization: Bearer {team.key(owner, name)}"


def metrics(owner):
    status, text = team.call(owner, "/gb10/metrics", header=bearer(owner, "grafana"))
    assert status == 200, text
    return text


def in_next_start(owner, **env):
    """Change the engine's behaviour without a run."""
    document = json.dumps({"format": 1, "env": owner.variables("spark1") | env})
    owner.lab.exec("spark1", "sh", "-c", "cd /etc/gb10 && cat > next && mv next secret-env.json", stdin=document)


def the_metrics_are_served_to_their_key(owner):
    owner.set(spark_api_keys=KEYS, spark_alert_url=webhook.start(owner), spark_watchdog_restarts=1)
    assert webhook.SECRET not in owner.play("site.yml", "--diff", "-vv").output
    assert team.status_of(owner, MODEL, bearer(owner, "laptop")) == 200
    asking = (bearer(owner, "laptop"), "Authorization: Bearer wrong")
    assert [team.call(owner, "/gb10/metrics", header=header)[0] for header in asking] == [403, 401]
    assert team.call(owner, "/gb10/metrics", {})[0] == 405
    for line in (
        f'gb10_requests_total{{node="spark1",key="laptop",model="{MODEL}",status="200"}} 1.0',
        f'gb10_replica_state{{node="spark1",model="{MODEL}",state="serving"}} 1.0',
        'gb10_gpu_clock_hertz{node="spark2"} 2411000000.0',
        'gb10_fabric_up{node="spark2",interface="enp1s0f1np1",port="1"} 1.0',
    ):
        eventually(lambda: line in metrics(owner), 20)  # noqa: B023
    assert (
        f'vllm:generation_tokens_total{{node="spark1",model="{MODEL}",' in team.call(owner, "/gb10/metrics/engines")[1]
    )


def give_up(owner):
    in_next_start(owner, FAKE_VLLM_FAULT="crash")
    FAULTS["killed rank"](owner)


def monitoring_is_closed_to_the_lan(lab, owner):
    assert [scan.open_ports(lab, lab.address(node), range(1, 10000)) for node in lab.nodes] == [{22, 8000}, {22}]
    assert [owner.unit_property("spark1", name, "UnitFileState") for name in PACKAGED] == ["disabled"] * 3
    assert [team.call(owner, "/gb10/", header=header)[0] for header in (None, "X-None: 1")] == [200, 401]
    assert 'node_load1{node="spark2"}' in team.call(owner, "/gb10/metrics/hosts")[1]


def promtool_accepts_it_all(lab, owner, tmp_path):
    lab.exec("spark1", "promtool", "check", "metrics", stdin=metrics(owner))
    rules = owner.sh("spark1", "cat /etc/gb10/alerts.yml")
    assert [rule["alert"] for rule in yaml.safe_load(rules)["groups"][0]["rules"]] == list(alert_cases.CASES)
    script = "cat > /tmp/cases.yml && promtool test rules /tmp/cases.yml"
    lab.exec("spark1", "sh", "-c", script, stdin=alert_cases.for_promtool("/etc/gb10/alerts.yml"))
    owner.gb10("monitoring", str(tmp_path), "--key-file=/etc/gb10/keys/grafana.key")
    assert (tmp_path / "gb10-alerts.yml").read_text().strip() == rules
    script = "cat > /tmp/own.yml && promtool check config /tmp/own.yml"
    lab.exec("spark1", "sh", "-c", script, stdin=(tmp_path / "gb10-scrape.yml").read_text())


def heard_of_the_cluster(owner):
    """The lab's disk and memory are the host's, which may be nearly full."""
    return [each for each in webhook.heard(owner) if not each.startswith(("Disk", "Memory", "RestartLoop"))]


def await_end_of_boot(owner):
    """Most alerts do not begin in the first three minutes after all nodes have booted."""
    eventually(lambda: 'gb10_change_planned{node="spark1"} 0.0' in metrics(owner), 200)


def an_upgrade_raises_nothing(owner):
    owner.set(spark_vllm_version="0.32.0", spark_env={"FAKE_VLLM_START_SECONDS": 55})
    owner.play()
    time.sleep(45)
    assert heard_of_the_cluster(owner) == []


def a_killed_rank_is_posted_and_resolved(owner):
    FAULTS["killed rank"](owner)
    webhook.await_posts(owner, "ModelDown spark1 firing")
    in_next_start(owner, FAKE_VLLM_START_SECONDS="0")
    webhook.await_posts(owner, "ModelDown spark1 firing", "ModelDown spark1 resolved")
    assert "gb10 doctor" in next(each["text"] for each in webhook.posted(owner) if each["alert"] == "ModelDown")
    events = json.loads(team.call(owner, "/gb10/overview?hours=0.25")[1])["time_line"]["events"]
    assert [event["kind"] for event in events[:2]] == ["restart", "change"]


def a_give_up_is_posted_once(owner):
    give_up(owner)
    webhook.await_posts(owner, "ModelGivenUp spark1 firing")


def a_node_that_is_off_has_no_values(lab, owner):
    lab.poweroff("spark2", hard=True)
    assert re.findall(r'.*node="spark2".*', metrics(owner)) == ['gb10_node_up{node="spark2"} 0.0']
    webhook.await_posts(owner, "NodeSilent spark2 firing")
    assert "FabricDown spark1 firing" not in webhook.heard(owner)


def a_pulled_cable_is_posted(lab, owner):
    lab.unplug("spark1:0")
    webhook.await_posts(owner, "FabricDown spark1 firing", "NodeSilent spark2 firing", "ModelGivenUp spark1 firing")
    lab.cable("spark1:0", "spark2:1")
    in_next_start(owner, FAKE_VLLM_FAULT="")
    lab.poweron("spark2")
    await_serving(owner)
    webhook.await_posts(owner, "FabricDown spark1 resolved", "NodeSilent spark2 resolved")


def uninstall_removes_it(owner):
    owner.gb10("uninstall", "--yes")
    assert owner.existing("spark1", "/var/lib/gb10-*", "/var/lib/private/gb10-*", "/etc/systemd/system/gb10-*") == []
    assert owner.processes("spark1", "prometheus") == []


def test_the_owner_hears_of_a_node_that_is_off(lab, owner, tmp_path):
    owner.set(spark_monitoring=True)
    the_metrics_are_served_to_their_key(owner)
    monitoring_is_closed_to_the_lan(lab, owner)
    promtool_accepts_it_all(lab, owner, tmp_path)
    await_end_of_boot(owner)
    a_node_that_is_off_has_no_values(lab, owner)


@pytest.mark.rare
def test_the_metrics_and_the_alert_of_a_give_up_need_no_monitoring(owner):
    the_metrics_are_served_to_their_key(owner)
    assert team.call(owner, "/gb10/")[0] == 404
    give_up(owner)
    webhook.await_posts(owner, "ModelGivenUp spark1 firing")
    owner.sh("spark1", "systemctl restart gb10-metrics")
    owner.play()
    webhook.await_posts(owner, "ModelGivenUp spark1 firing", "ModelGivenUp spark1 resolved")


@pytest.mark.rare
@pytest.mark.starts_from(STAGED_PAIR)
def test_the_owner_hears_of_each_fault_and_not_of_changes(lab, owner):
    owner.set(spark_api_keys=KEYS, spark_alert_url=webhook.start(owner), spark_watchdog_restarts=1)
    owner.set(spark_monitoring=True)
    owner.play()
    await_end_of_boot(owner)
    an_upgrade_raises_nothing(owner)
    a_killed_rank_is_posted_and_resolved(owner)
    a_give_up_is_posted_once(owner)
    a_node_that_is_off_has_no_values(lab, owner)
    a_pulled_cable_is_posted(lab, owner)
    uninstall_removes_it(owner)
