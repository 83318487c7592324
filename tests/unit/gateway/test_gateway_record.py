"""The gateway's record on a node where it does not run. molecule/default tests it with HAProxy."""

import shutil

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node import gateway, gateway_config
from ansible_collections.gb10.cluster.plugins.module_utils._node.errors import NodeError

TWO = {"spark1": "10.0.0.1:8871", "spark 2": "10.0.0.2:8871"}


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    found = gateway_config.Places(tmp_path / "etc/gateway", tmp_path / "run/gateway", tmp_path / "sockets")
    monkeypatch.setattr(gateway, "PLACES", found)
    monkeypatch.setattr(gateway, "UNIT_FILE", tmp_path / "gateway.service")
    return found


def held():
    return [name for name, replica in gateway.replicas().items() if replica["held"]]


def test_a_bare_node_has_nothing(places):
    gateway.hold(["spark1"])
    assert (gateway.replicas(), gateway.public()) == ({}, None)
    assert not gateway.remove(False)
    assert not places.etc.exists()


def test_a_hold_keeps_its_age_until_the_replica_is_admitted():
    gateway.admit(TWO)
    gateway.hold(["spark1", "unknown"])
    first = gateway.replicas()["spark1"]
    gateway.hold(list(TWO))
    assert gateway.replicas()["spark1"] == first
    gateway.admit({"spark1": TWO["spark1"]})
    assert held() == ["spark 2"]
    assert gateway.replicas()["spark1"] == first | {"held": False, "held_since": None, "up": False, "requests": 0}


def test_a_reboot_keeps_the_replicas_and_lifts_the_holds(places):
    gateway.admit(TWO)
    gateway.hold(list(TWO))
    shutil.rmtree(places.holds.parent)
    assert (gateway.addresses(), held()) == (TWO, [])


def test_a_dropped_replica_leaves_no_hold_behind():
    gateway.admit(TWO)
    gateway.hold(["spark1"])
    gateway.admit({}, ["spark1", "unknown"])
    assert (list(gateway.replicas()), held()) == (["spark 2"], [])


@pytest.mark.parametrize("address", ["spark1:8871", "10.0.0.1", "10.0.0.1:0", "10.0.0.1:80 backup", "fe80::1%a b:80"])
def test_only_an_address_and_port_is_admitted(address):
    with pytest.raises(NodeError, match="spark1 has the address"):
        gateway.admit({"spark1": address})
    assert gateway.replicas() == {}


def test_sixteen_replicas_at_most():
    gateway.admit({f"spark{n}": f"10.0.0.{n}:8871" for n in range(16)})
    with pytest.raises(NodeError, match="at most 16"):
        gateway.admit({"more": "10.0.0.99:8871"})


def test_removal(places):
    gateway.admit(TWO)
    assert gateway.remove(True)
    assert gateway.addresses() == TWO
    assert gateway.remove(False)
    assert not places.etc.exists()
    assert not places.holds.exists()


def test_inventory_text_never_enters_the_configuration(places):
    text = "x\"\n$(#'\\"
    public = {"port": 8000, "ipv6": False, "certificate": None, "api_key_sha256": "AB", "engine_key": text}
    plain = gateway_config.config(public | {"engine_key": "key"}, {"name": "10.0.0.1:1"}, places)
    tricky = gateway_config.config(public, {text: "10.0.0.1:1"}, places)
    assert [tricky.count(mark) for mark in text[1:]] == [plain.count(mark) for mark in text[1:]]
    assert gateway_config.server("a.b") != gateway_config.server("a-b")
