"""Four nodes on a switch are two replicas, and change under load."""

import re

import pytest

from lab.clients import traffic
from lab.starts import Bare, Made, installing

pytestmark = pytest.mark.starts_from(Made(Bare(4, "switch"), installing(spark_nodes_per_replica=2)))


def answered(lab, owner, lead):
    """How many requests a replica has finished, from its metrics at the gateway."""
    header = f"Authorization: Bearer {owner.sh('spark1', 'cat /etc/gb10/api-key')}"
    url = f"http://{lab.address('spark1')}:8000/metrics/{lead}"
    metrics = lab.exec("lan", "curl", "--silent", "--fail", "--header", "@-", url, stdin=header).stdout
    return float(re.search(r"^vllm:request_success_total\S* (\S+)", metrics, re.M)[1])


@pytest.mark.leaves_as_found
def test_both_replicas_take_requests(lab, owner):
    assert [owner.deployment(node)["nodes"] for node in ("spark2", "spark4")] == [lab.nodes[:2], lab.nodes[2:]]
    before = {lead: answered(lab, owner, lead) for lead in ("spark1", "spark3")}
    with traffic.steady(owner, clients=4):
        pass
    assert all(answered(lab, owner, lead) > count for lead, count in before.items())


def an_upgrade_under_load_loses_no_request(owner):
    owner.set(spark_vllm_version="0.32.0")
    with traffic.steady(owner, clients=3) as requests:
        text = owner.play("upgrade.yml").text
    assert "Downtime: 0.0 s" in text
    assert owner.versions() == {"0.32.0"}
    assert len(requests) > 20
    assert [request for request in requests if request["error"]] == []


def a_failure_in_the_second_replica_returns_the_first_too_and_loses_no_request(owner):
    fault = "[Service]\nEnvironment=FAKE_VLLM_FAULT=crash@0.31.0"
    folder = "/etc/systemd/system/ray-worker.service.d"
    owner.sh("spark4", f'mkdir {folder}; echo "{fault}" > {folder}/fault.conf; systemctl daemon-reload')
    with owner.trying(spark_vllm_version="0.31.0"), traffic.steady(owner, clients=3) as requests:
        text = owner.play("upgrade.yml", fails=True).text
    owner.sh("spark4", f"rm -r {folder}; systemctl daemon-reload")
    assert "Every node is back on vLLM 0.32.0" in text
    assert "release 0.31.0-" in owner.sh(
        "spark1", "journalctl -u vllm-serve -o cat | grep 'Starting vllm-serve from' | tail -2"
    )
    assert owner.versions() == {"0.32.0"}
    assert [request for request in requests if request["error"]] == []


def regrouping_leaves_the_gateway_with_the_new_replicas(lab, owner):
    owner.set(spark_nodes_per_replica=1)
    with traffic.steady(owner, clients=3) as requests:
        owner.play()
    assert [request for request in requests if request["error"]] == []
    assert all(answered(lab, owner, node) > 0 for node in lab.nodes)
    assert "/ray " not in owner.sh("spark4", "ps -u gb10 -ww -o args")


def test_three_changes_under_load_lose_no_request(lab, owner):
    an_upgrade_under_load_loses_no_request(owner)
    a_failure_in_the_second_replica_returns_the_first_too_and_loses_no_request(owner)
    regrouping_leaves_the_gateway_with_the_new_replicas(lab, owner)
