"""spark_api_address on a pair with two replicas: updates, a split LAN, a dead head, and the way back to one gateway."""

import json
import time

import pytest

from lab.clients import floating, scan, team, traffic
from lab.clients.floating import ADDRESS, holders
from lab.engines.fake import MODEL
from lab.layout import GATEWAY, MANAGEMENT
from lab.owner import eventually
from lab.situations.updates import Archive

SLOW_TOKENS = {"FAKE_VLLM_TOKEN_SECONDS": 0.05}  # streams of three seconds, so that each move has some in flight


def status(owner, fails=False):
    return json.loads(owner.gb10("status", "--json", fails=fails).output)


def an_address_that_cannot_work_is_refused(lab, owner):
    for address, why in (
        (lab.address("lan"), "is in use, by the machine"),
        ("198.18.0.5", "is outside this node's LAN"),
    ):
        assert f"{address} {why}" in owner.play("site.yml", "-e", f"spark_api_address={address}", fails=True).text
    assert owner.existing("spark2", "/etc/gb10/gateway", "/usr/sbin/keepalived") == []


def each_node_gets_a_gateway(lab, owner):
    owner.set(spark_nodes_per_replica=1, spark_api_address=ADDRESS, spark_env=SLOW_TOKENS)
    assert f"serving at http://{ADDRESS}:8000/v1" in owner.play().text
    assert ["Paris" in owner.ask(node) for node in lab.nodes] == [True, True]
    assert scan.open_ports(lab, ADDRESS, range(1, 10000)) == {22, 8000}
    (holder,) = holders(owner)
    assert owner.sh("lan", f"getent ahostsv4 {holder}.local | cut -d' ' -f1 | sort -u") == lab.address(holder)
    assert f"src {lab.address(holder)}" in owner.sh(holder, f"ip route get {GATEWAY}")
    assert ADDRESS not in owner.sh(holder, f"ip -4 address show label '{MANAGEMENT}*'")  # as getifaddrs names it


def an_update_with_two_reboots_loses_no_request(lab, owner):
    archive = Archive(owner)
    archive.set_up_nodes()
    archive.kernel("6.17.0-1014-nvidia")
    boots = [owner.sh(node, "cat /proc/sys/kernel/random/boot_id") for node in lab.nodes]
    with traffic.steady(owner, clients=2) as requests:
        text = owner.gb10("update", "--yes").text
    assert [request for request in requests if request["error"]] == []
    assert len(requests) > 20
    assert "cut off" not in text
    assert not {*boots} & {owner.sh(node, "cat /proc/sys/kernel/random/boot_id") for node in lab.nodes}
    assert status(owner)["address_on"] == holders(owner) == ["spark2"]
    assert "gb10_handover" not in "".join(owner.sh(node, "nft list tables") for node in lab.nodes)


def the_address_outlasts_a_new_lease(lab, owner):
    owner.sh("spark2", f"nmcli device reapply {MANAGEMENT} && nmcli connection up LAN ifname {MANAGEMENT}")
    floating.answered_at(owner, team.key(owner), MODEL)
    eventually(lambda: len(holders(owner)) == 1, 10)


def a_split_lan_heals_to_one_holder(lab, owner):
    lab.partition("spark2", apart=True)
    eventually(lambda: holders(owner) == lab.nodes, 20)
    lab.partition("spark2", apart=False)
    eventually(lambda: holders(owner) == ["spark1"], 10)


def a_frozen_gateway_loses_the_address(owner):
    owner.sh("spark1", "systemctl kill --signal=STOP gb10-gateway")
    eventually(lambda: holders(owner) == ["spark2"], 30)
    owner.sh("spark1", "systemctl kill --signal=CONT gb10-gateway")
    owner.sh("spark2", "systemctl stop gb10-address")
    eventually(lambda: holders(owner) == ["spark1"], 30)
    assert "spark2 cannot take the API's address, because gb10-address is inactive." in status(owner, True)["notes"]
    owner.gb10("start")


def a_dead_head_is_replaced(lab, owner):
    key = team.key(owner)
    owner.sh("spark2", "systemctl stop gb10-address")  # whichever gateway was up first has kept the address
    eventually(lambda: holders(owner) == ["spark1"], 30)
    owner.sh("spark2", "systemctl start gb10-address")
    floating.outage(owner, MODEL)
    lab.remove("spark1")
    owner.sh("spark2", "ip -4 address flush to 192.168.100.0/23")  # as when a port without a link vanishes
    time.sleep(3)
    floating.answered_at(owner, key, MODEL)
    assert lab.add() == "spark1"
    owner.play()
    report = status(owner)
    assert (report["url"], report["address_on"], team.key(owner)) == (f"http://{ADDRESS}:8000/v1", ["spark2"], key)
    assert "Paris" in owner.ask("spark1")


def without_the_variable_one_gateway_is_left(lab, owner):
    with owner.trying(spark_api_address=None):
        owner.play()
        assert holders(owner) == []
        assert owner.existing("spark2", "/etc/gb10/gateway", "/etc/gb10/keepalived.conf") == []
        assert owner.sh("spark1", "ip route show table local proto 210") == ""
        assert status(owner)["url"] == f"http://{lab.address('spark1')}:8000/v1"


def a_node_that_leaves_hands_the_address_over(lab, owner):
    owner.play()
    (holder,) = holders(owner)
    assert "address changes" not in owner.gb10("remove-node", holder, "--yes").text
    assert holders(owner) == [node for node in lab.nodes if node != holder]
    assert owner.sh(*holders(owner), "ip route show table local proto 210") == ""
    floating.answered_at(owner, owner.sh(*holders(owner), "cat /etc/gb10/api-key"), MODEL)


def test_the_address_outlives_the_node_that_has_it(lab, owner):
    each_node_gets_a_gateway(lab, owner)
    (survivor,) = {*lab.nodes} - {*holders(owner)}
    floating.outage(owner, MODEL)
    assert holders(owner) == [survivor]
    assert "Paris" in owner.ask(survivor)


@pytest.mark.rare
def test_the_address_outlives_an_update_a_new_lease_a_split_lan_and_a_frozen_gateway(lab, owner):
    each_node_gets_a_gateway(lab, owner)
    assert owner.play().changed == 0
    for node in lab.nodes:
        assert scan.open_ports(lab, lab.address(node), range(1, 65536)) == {22, 8000}
    an_update_with_two_reboots_loses_no_request(lab, owner)
    the_address_outlasts_a_new_lease(lab, owner)
    a_split_lan_heals_to_one_holder(lab, owner)
    a_frozen_gateway_loses_the_address(owner)


@pytest.mark.rare
def test_the_address_is_refused_outlives_a_replaced_head_and_is_given_up(lab, owner):
    an_address_that_cannot_work_is_refused(lab, owner)
    each_node_gets_a_gateway(lab, owner)
    a_dead_head_is_replaced(lab, owner)
    without_the_variable_one_gateway_is_left(lab, owner)
    a_node_that_leaves_hands_the_address_over(lab, owner)


@pytest.mark.rare
@pytest.mark.starts_from(team.TEAM)
def test_several_models_and_their_keys_are_on_every_gateway(lab, owner):
    running = owner.invocations()
    owner.set(spark_api_address=ADDRESS)
    owner.play()
    assert owner.invocations() == running
    indexer = f"Authorization: Bearer {team.key(owner, 'indexer')}"
    for _ in lab.nodes:
        assert [team.status_of(owner, name, indexer) for name in ("chat", "embed")] == [403, 200]
        (holder,) = holders(owner)
        owner.sh(holder, "systemctl stop gb10-router")
        eventually(lambda: holders(owner) not in ([], [holder]), 30)  # noqa: B023
        owner.sh(holder, "systemctl start gb10-router")
    assert "indexer,embed,2," in owner.gb10("usage", "--csv").output
    lab.poweroff("spark1", hard=True)
    endpoint = json.loads(owner.gb10("endpoint", "--for", "indexer", "--json").output)
    assert (endpoint["url"], endpoint["api_key"]) == (f"http://{ADDRESS}:8000/v1", indexer.rpartition(" ")[2])
    eventually(lambda: team.status_of(owner, "embed", indexer) == 200, 30)
