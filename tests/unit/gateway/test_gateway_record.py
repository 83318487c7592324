"""The gateway's record on a node where it does not run. tests/integration tests it with HAProxy."""

import shutil

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import haproxy_config, routing
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST

from tests.unit.controller.clusters import inventory, make

TWO = {"spark1": "10.0.0.1:8871", "spark 2": "10.0.0.2:8871"}


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    found = haproxy_config.Places(*(tmp_path / name for name in ("etc/gateway", "run/gateway", "sockets", "holds")))
    monkeypatch.setattr(routing, "PLACES", found)
    monkeypatch.setattr(routing, "UNIT_FILE", tmp_path / "gateway.service")
    return found


def held():
    return [name for name, replica in routing.replicas(FIRST).items() if replica["held"]]


def test_a_bare_node_has_nothing(places):
    routing.hold(FIRST, ["spark1"])
    assert (routing.replicas(FIRST), routing.public()) == ({}, None)
    assert not routing.remove(False)
    assert not places.etc.exists()


def test_a_hold_keeps_its_age_until_the_replica_is_admitted():
    routing.admit(FIRST, TWO)
    routing.hold(FIRST, ["spark1", "unknown"])
    first = routing.replicas(FIRST)["spark1"]
    routing.hold(FIRST, list(TWO))
    assert routing.replicas(FIRST)["spark1"] == first
    routing.admit(FIRST, {"spark1": TWO["spark1"]})
    assert held() == ["spark 2"]
    assert routing.replicas(FIRST)["spark1"] == first | {"held": False, "held_since": None, "up": False, "requests": 0}


def test_a_reboot_keeps_the_replicas_and_their_holds(places):
    routing.admit(FIRST, TWO)
    routing.hold(FIRST, list(TWO))
    for still_held in (sorted(TWO), ["spark 2"]):
        shutil.rmtree(places.holds.parent)
        assert (routing.addresses(FIRST), sorted(held())) == (TWO, still_held)
        routing.admit(FIRST, {"spark1": TWO["spark1"]})
    (read_at_boot,) = places.persistent_holds.iterdir()
    assert f"setenv GB10_WEIGHT_{haproxy_config.server('spark 2')} 0" in read_at_boot.read_text()


def test_a_hold_replaces_a_unit_that_would_forget_it(places, monkeypatch):
    commands = []
    monkeypatch.setattr(routing, "run", commands.append)
    routing.UNIT_FILE.write_text(f"ExecStart=/usr/sbin/haproxy -f {places.holds} -f {places.config}")
    routing.admit(FIRST, TWO)
    for _ in range(2):
        routing.hold(FIRST, ["spark1"])
    assert f"-f {places.persistent_holds} " in routing.UNIT_FILE.read_text()
    assert commands == [["systemctl", "daemon-reload"]]


def test_a_dropped_replica_leaves_no_hold_behind():
    routing.admit(FIRST, TWO)
    routing.hold(FIRST, ["spark1"])
    routing.admit(FIRST, {}, ["spark1", "unknown"])
    assert (list(routing.replicas(FIRST)), held()) == (["spark 2"], [])


@pytest.mark.parametrize("address", ["spark1:8871", "10.0.0.1", "10.0.0.1:0", "10.0.0.1:80 backup", "fe80::1%a b:80"])
def test_only_an_address_and_port_is_admitted(address):
    with pytest.raises(NodeError, match="spark1 has the address"):
        routing.admit(FIRST, {"spark1": address})
    assert routing.replicas(FIRST) == {}


def test_sixteen_replicas_at_most():
    routing.admit(FIRST, {f"spark{n}": f"10.0.0.{n}:8871" for n in range(16)})
    with pytest.raises(NodeError, match="at most 16"):
        routing.admit(FIRST, {"more": "10.0.0.99:8871"})


def test_removal(places):
    routing.admit(FIRST, TWO)
    assert routing.remove(True)
    assert routing.addresses(FIRST) == TWO
    assert routing.remove(False)
    assert not places.etc.exists()
    assert not places.holds.exists()
    assert not places.persistent_holds.exists()


def config(public, replicas, places):
    template = make(inventory(1)).setup["spark1"].gateway["config"]
    keyed = haproxy_config.with_keys(template, {"main": {"sha256": "AB12" * 16, "access": "main"}})
    return haproxy_config.with_replicas(haproxy_config.with_secrets(keyed, public, places), replicas)


def test_a_node_changes_the_replicas_of_a_configuration_and_nothing_else(places):
    public = {"certificate": None, "api_key_sha256": "AB12", "engine_key": "key"}
    one = {"spark1": "10.0.0.9:1"}
    assert haproxy_config.with_replicas(config(public, TWO, places), one) == config(public, one, places)
    assert "AB12" not in (shown := haproxy_config.without_keys(config(public, one, places)))
    assert "a2V5" not in shown and "10.0.0.9:1" in shown
    with pytest.raises(NodeError, match="damaged"):
        haproxy_config.with_replicas("", one)


def test_inventory_text_never_enters_the_configuration(places):
    text = "x\"\n$(#'\\"
    public = {"port": 8000, "ipv6": False, "certificate": None, "api_key_sha256": "AB", "engine_key": text}
    plain = config(public | {"engine_key": "key"}, {"name": "10.0.0.1:1"}, places)
    tricky = config(public, {text: "10.0.0.1:1"}, places)
    assert [tricky.count(mark) for mark in text[1:]] == [plain.count(mark) for mark in text[1:]]
    assert haproxy_config.server("a.b") != haproxy_config.server("a-b")
