import json
from itertools import pairwise

import pytest

from lab.engines.fake.model import write_model
from lab.starts import Bare

STATE = (
    "ls -d /opt/gb10 /etc/gb10 /var/lib/gb10/* /etc/netplan/*; getent passwd gb10; "
    "ip -4 -brief address; cat /sys/class/net/*/mtu"
)
HALVES = (("enp1s0f0np0", "enP2p1s0f0np0"), ("enp1s0f1np1", "enP2p1s0f1np1"))
ON_SWITCH = {"spark1": 1, "spark2": 0, "spark3": 1, "spark4": 0}


@pytest.mark.rare
@pytest.mark.starts_from(Bare(3, "ring"))
def test_a_ring_with_same_port_cables_is_refused(lab, owner):
    lab.cable("spark2:0", "spark3:0")
    lab.cable("spark3:1", "spark1:1")
    result = owner.play(fails=True)
    assert "These do not: spark2 port 0 to spark3 port 0; spark1 port 1 to spark3 port 1." in result.text
    assert "connect spark2 port 0 to spark3 port 1; connect spark3 port 0 to spark1 port 1;" in result.text
    assert "spark_skip_checks: [ring]" in result.text
    assert result.changed == 0


@pytest.mark.starts_from(Bare(3, "ring"))
def test_a_miscabled_ring_is_refused_with_the_ports_to_join(lab, owner):
    lab.cable("spark1:1", "spark2:0")  # a second cable between these two
    lab.cable("spark3:0", "spark3:1")
    before = [owner.sh(node, STATE) for node in lab.nodes]
    result = owner.play(fails=True)
    assert (
        "The cables do not form a ring. Found: spark1 port 0 to spark2 port 1; spark1 port 1 to spark2 port 0; "
        "no other node of the inventory at the far end of spark3 port 0, spark3 port 1. "
        "To mend it: unplug spark1 port 1, spark2 port 0, spark3 port 0, spark3 port 1; "
        "connect spark2 port 0 to spark3 port 1; connect spark3 port 0 to spark1 port 1;"
    ) in result.text
    assert result.changed == 0
    assert [owner.sh(node, STATE) for node in lab.nodes] == before


def four_nodes_serve_on_a_switch_by_either_port(lab, owner):
    for node in lab.nodes:
        lab.unplug(f"{node}:{1 - ON_SWITCH[node]}")
        lab.cable(f"{node}:{ON_SWITCH[node]}", "switch")
    assert lab.cables == {f"{node}:{port}": "switch" for node, port in ON_SWITCH.items()}
    assert "Topology: switch" in owner.play().text
    assert "Paris" in owner.ask()
    for host, (node, port) in enumerate(ON_SWITCH.items(), 10):
        first, second = HALVES[port]
        addressed = owner.sh(node, "ip -4 -o address show to 192.168.0.0/16 | awk '{print $2, $4}'").splitlines()
        assert set(addressed) == {f"{first} 192.168.100.{host}/24", f"{second} 192.168.101.{host}/24"}
        env = owner.deployment(node)["units"]["ray-head" if node == "spark1" else "ray-worker"]["env"]
        assert (env["VLLM_HOST_IP"], env["NCCL_SOCKET_IFNAME"]) == (f"192.168.100.{host}", first)


def recabled_as_a_ring_of_four_they_serve_in_cable_order(lab, owner):
    model = lab.mirror.hub / "lab/four-heads"
    model.mkdir(parents=True)
    write_model(model)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"num_attention_heads": 4, "num_key_value_heads": 4}))
    owner.set(spark_model="lab/four-heads")
    order = ["spark1", "spark3", "spark2", "spark4"]
    for node, following in pairwise([*order, order[0]]):
        lab.cable(f"{node}:0", f"{following}:1")
    lab.mirror.clear_log()
    assert "Serving will pause from now" in owner.play().text
    assert "Paris" in owner.ask()
    assert {request.client for request in lab.mirror.requests(".")} == {lab.address("spark1")}
    for rank, node in enumerate(order):
        units = owner.deployment(node)["units"]
        assert list(units) == ["vllm-serve"]
        assert {f"--node-rank={rank}", "--tensor-parallel-size=4"} <= set(units["vllm-serve"]["argv"])
        assert owner.sh(node, "ip -4 -o address").count("inet 192.168.") == 4


@pytest.mark.rare
@pytest.mark.starts_from(Bare(4, "switch"))
def test_four_nodes_serve_on_a_switch_and_then_as_a_ring(lab, owner):
    four_nodes_serve_on_a_switch_by_either_port(lab, owner)
    recabled_as_a_ring_of_four_they_serve_in_cable_order(lab, owner)
