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


def test_an_upgrade_under_load_loses_no_request(owner):
    owner.set(spark_vllm_version="0.32.0")
    with traffic.steady(owner, clients=2) as requests:
        text = owner.play("upgrade.yml").text
    assert "Downtime: 0.0 s" in text
    assert owner.versions() == {"0.32.0"}
    assert len(requests) > 20
    assert [request for request in requests if request["error"]] == []


@pytest.mark.rare
def test_regrouping_leaves_the_gateway_with_the_new_replicas(lab, owner):
    owner.set(spark_nodes_per_replica=1)
    with traffic.steady(owner, clients=3) as requests:
        owner.play()
    assert [request for request in requests if request["error"]] == []
    assert all(answered(lab, owner, node) > 0 for node in lab.nodes)
    assert "/ray " not in owner.sh("spark4", "ps -u gb10 -ww -o args")
