"""Properties of the planner for any nodes and cables.

A wiring is a list of wires, each the set of ports that it joins: a cable, or all that are on one switch.
"""

import json
import re
import subprocess
import sys
from ipaddress import ip_interface
from itertools import pairwise, product
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.hardware import PORTS
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.network import cabling
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import drawing
from clusters import apply_fabric, facts_of, failures, inventory, make
from hypothesis import HealthCheck, example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

ROOT = Path(__file__).parents[3]
PORT = st.integers(0, 1)
LARGEST = ({f"n{n}": 245 - 16 * n for n in range(16)}, [{(f"n{n}", n % 2) for n in range(16)}])


def examples(count):
    return hypothesis_settings(
        max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


@st.composite
def nodes(draw, count):
    numbers = draw(st.lists(st.integers(1, loading.MAX_NUMBER), min_size=count, max_size=count, unique=True))
    return {f"n{index}": number for index, number in enumerate(numbers)}


@st.composite
def rings(draw, names):
    order = draw(st.permutations(list(names)))
    return [{(a, 0), (b, 1)} for a, b in pairwise([*order, order[0]])]


@st.composite
def clusters(draw, shapes=("pair", "two cables", "trio", "square", "switch")):
    """Valid: each node's number, and the wiring."""
    shape = draw(st.sampled_from(shapes))
    count = draw(st.integers(3, 6)) if shape == "switch" else {"trio": 3, "square": 4}.get(shape, 2)
    numbers = draw(nodes(count))
    if shape in ("pair", "switch"):
        ports = st.sampled_from([[0], [1], [0, 1]] if shape == "switch" else [[0], [1]])
        return numbers, [{(name, port) for name in numbers for port in draw(ports)}]
    return numbers, draw(rings(numbers))


def heard_on(names, wiring):
    """A port alone on its wire has a link and hears nobody, like one cabled to a stranger or to its own node."""
    heard = {name: {} for name in names}
    for wire in wiring:
        for node, port in wire:
            peers = [[peer, half] for peer, theirs in sorted(wire) if peer != node for half in PORTS[theirs]]
            heard.get(node, {}).update(dict.fromkeys(PORTS[port], peers))
    return heard


def planned(numbers, wiring, earlier=None):
    """The plan, and the facts once its fabric is applied."""
    cluster = loading.load({name: {"spark_node": number} for name, number in numbers.items()})
    facts = facts_of(cluster)
    for name, heard in heard_on(numbers, wiring).items():
        facts[name]["heard"] = heard
        if earlier and name in earlier:
            facts[name]["network"] = earlier[name]["network"]
    made = make(cluster, facts)
    assert failures(made) == []
    apply_fabric(facts, made)
    return made, facts


def on_link(made, link):
    return {node: [made.nodes[node].interfaces[half] for half in PORTS[port]] for node, port in link.items()}


def assert_sound(made, wiring):
    addresses = [ip_interface(address).ip for node in made.nodes.values() for address in node.addresses]
    assert len(set(addresses)) == len(addresses) == 2 * sum(map(len, made.links))
    assert {node for link in made.links for node in link} == made.nodes.keys()
    subnets = []
    for link in made.links:
        assert any(link.items() <= wire for wire in wiring)
        (shared,) = {tuple(ip_interface(half).network for half in end) for end in on_link(made, link).values()}
        subnets += shared
    assert len(set(subnets)) == len(subnets)


@examples(25)
@given(clusters())
@example(LARGEST)
def test_addresses_are_unique_and_each_half_of_a_link_has_its_own_subnet(cluster):
    numbers, wiring = cluster
    made, facts = planned(numbers, wiring)
    assert_sound(made, wiring)
    assert made.head == min(numbers, key=numbers.get)
    assert not planned(numbers, wiring, facts)[0].changes_fabric


@examples(15)
@given(clusters(), st.data())
def test_inventory_order_changes_nothing(cluster, data):
    numbers, wiring = cluster
    shuffled = dict(data.draw(st.permutations(list(numbers.items()))))
    first, second = planned(numbers, wiring)[0], planned(shuffled, wiring[::-1])[0]
    assert json.dumps(first.as_json()) == json.dumps(second.as_json())


@st.composite
def neighbouring_sizes(draw):
    """A cluster, and the same without one node. The cables that need not move stay."""
    numbers, wiring = draw(clusters(("trio", "square", "switch")))
    gone = draw(st.sampled_from(list(numbers)))
    fewer = {name: number for name, number in numbers.items() if name != gone}
    wires = [{end for end in wire if end[0] != gone} for wire in wiring]
    loose = {end for wire in wires if len(wire) == 1 for end in wire}
    joined = [loose] if loose and (len(fewer) == 3 or draw(st.booleans())) else []
    return (numbers, wiring), (fewer, [wire for wire in wires if len(wire) > 1] + joined)


@examples(30)
@given(neighbouring_sizes(), st.booleans())
def test_a_link_that_was_not_recabled_keeps_its_addresses(sizes, grow_first):
    first, second = sizes[::-1] if grow_first else sizes
    before, facts = planned(*first)
    for numbers, wiring in (second, first):
        after, facts = planned(numbers, wiring, facts)
        assert_sound(after, wiring)
        for link in before.links:
            rest = {node: port for node, port in link.items() if node in numbers}
            # Of two cables between a pair, one is used.
            used = len(numbers) > 2 or len(wiring) == 1 or rest in after.links
            if len(rest) > 1 and used and any(rest.items() <= wire for wire in wiring):
                assert on_link(after, rest) == on_link(before, rest)
        before = after


@examples(15)
@given(clusters(("square",)))
def test_a_ring_of_four_ranks_along_its_cables_and_stages_round_the_corner(cluster):
    made, _ = planned(*cluster)
    cables = [{node for node, _ in wire} for wire in cluster[1]]
    ranks = {
        next(a for a in node.argv if a.startswith("--node-rank=")): name for name, node in made.first.nodes.items()
    }
    order = [ranks[f"--node-rank={rank}"] for rank in range(4)]
    assert order[0] == made.head
    assert all({a, b} in cables for a, b in pairwise([*order, order[0]]))
    origins = {name: made.nodes[name].jobs["model"]["model"]["from"] for name in order}
    assert origins.pop(made.head) is None
    assert origins[order[1]]["node"] == origins[order[3]]["node"] == made.head
    for name, origin in origins.items():
        assert {name, origin["node"]} in cables
        paths = [path for path in made.nodes[name].paths if path["node"] == origin["node"]]
        assert origin["addresses"] == [path["address"] for path in paths]
        share = made.nodes[origin["node"]].share
        assert all(path["address"] in share["addresses"] and path["source"] in share["peers"] for path in paths)


@st.composite
def any_cabling(draw):
    """Names, spark_topology, direct cables, and two switches. `x` is a machine outside the inventory."""
    names = [f"n{index}" for index in range(draw(st.sampled_from([2, 3, 3, 4, 4, 5, 16])))]
    insisted = {2: ["pair"], 3: ["ring"], 4: ["ring"]}.get(len(names), [])
    topology = draw(st.sampled_from(["auto", "auto", "switch", *insisted]))
    ports = draw(st.permutations(list(product(names, (0, 1)))))
    kinds = draw(st.sampled_from(["cccd", "cccdx", "aaadx", "ccdxab"]))
    cables, switches = [], [set(), set()]
    while ports:
        port, kind = ports.pop(), draw(st.sampled_from(kinds))
        if kind == "c" and ports:
            cables.append({port, ports.pop()})
        elif kind == "x":
            cables.append({port, ("x", 0)})
        elif kind in "ab":
            switches["ab".index(kind)].add(port)
    return names, topology, cables, switches


def ends(text):
    return {(node, int(port)) for node, port in re.findall(r"(\w+) port (\d)", text)}


def follow(advice, cables, switches):
    """Do just what the message says. A port takes one cable."""
    named = ends("".join(re.findall(r"Keep the switch and VLAN that (.*?) is on", advice)))
    switch = next(switch for switch in switches if named <= switch)
    for step in re.search(r"To mend it: (.*); then reboot", advice)[1].split("; "):
        ports, plugged = ends(step), set().union(*cables, *switches)
        if step.startswith("unplug"):
            assert ports <= plugged
            cables[:] = [cable for cable in cables if not cable & ports]
            for each in switches:
                each -= ports
            continue
        assert step.startswith("connect")
        assert not ports & plugged, advice
        if step.endswith("to the switch"):
            switch |= ports
        else:
            cables.append(ports)


@examples(300)
@given(any_cabling())
@example((["a", "b"], "auto", [{("a", 0), ("x", 0)}, {("b", 0), ("b", 1)}], [set()]))
@example((["a", "b", "c"], "auto", [{("a", 0), ("b", 0)}], [{("c", 0)}]))
@example((["a", "b", "c"], "auto", [], [{("a", 0), ("a", 1), ("b", 0)}]))
@example((["a", "b", "c"], "auto", [{("a", 0), ("b", 1)}, {("b", 0), ("c", 1)}, {("c", 0), ("x", 1)}], [set()]))
@example((list("abcd"), "auto", [{("a", 0), ("b", 1)}, {("b", 0), ("c", 1)}, {("c", 0), ("a", 1)}], [set()]))
def test_following_the_advice_mends_any_cabling(case):
    names, topology, cables, switches = case
    try:
        found = cabling.discover(names, topology, heard_on(names, cables + switches))
    except Refusal as refusal:
        if "Set it to auto" in str(refusal):
            topology = "auto"
        else:
            follow(str(refusal), cables, switches)
            advised = re.findall(r"connect \w+ port (\d) to \w+ port (\d)", str(refusal))
            assert all(one != other for one, other in advised)
        found = cabling.discover(names, topology, heard_on(names, cables + switches))
        assert found.topology != "ring" or all(map(cabling.is_crossed, found.links))
    assert topology in ("auto", found.topology)
    assert sorted(found.order) == sorted(names)
    assert all(any(link.items() <= wire for wire in cables + switches) for link in found.links)
    for a, b in pairwise([*found.order, found.order[0]]):
        assert any(a in link and b in link for link in found.links)


def test_advice_keeps_the_cables_that_are_right():
    wiring = [{("a", 1), ("b", 0)}, {("b", 1), ("c", 0)}]
    with pytest.raises(Refusal, match="To mend it: connect a port 0 to c port 1; then"):
        cabling.discover("abc", "auto", heard_on("abc", wiring))
    with pytest.raises(Refusal, match="To mend it: connect d port 0 to the switch; then"):
        cabling.discover("abcd", "auto", heard_on("abcd", [{("a", 0), ("b", 1), ("c", 0)}]))


@pytest.mark.parametrize("turned", [ports for count in (3, 4) for ports in product((0, 1), repeat=count)])
def test_a_ring_with_a_same_port_cable_is_refused_and_the_advice_crosses_it(turned):
    cluster = inventory(len(turned))
    ends = pairwise([*zip(cluster.names, turned, strict=True), (cluster.names[0], turned[0])])
    cables = [{(a, out), (b, 1 - back)} for (a, out), (b, back) in ends]
    refusals = failures(make(cluster, facts_of(cluster, [dict(cable) for cable in cables])))
    assert len(refusals) == (len(set(turned)) > 1)
    for refusal in refusals:
        follow(refusal, cables, [set()])
        assert failures(make(cluster, facts_of(cluster, [dict(cable) for cable in cables]))) == []


def test_a_same_port_ring_can_be_waived_and_is_only_warned_of_once_it_serves():
    links = [{"spark1": 0, "spark2": 0}, {"spark2": 1, "spark3": 0}, {"spark3": 1, "spark1": 1}]

    def verdicts(cluster, facts):
        return [cluster.waived(found).status for found in make(cluster, facts).findings if found.check == "ring"]

    cluster = inventory(3)
    facts = facts_of(cluster, links)
    assert verdicts(inventory(3, spark_skip_checks=["ring"]), facts) == ["skipped"]
    assert verdicts(inventory(3, spark_nodes_per_replica=1), facts) == []
    made = make(cluster, facts)
    apply_fabric(facts, made)
    assert verdicts(cluster, facts) == ["fail"]
    for name, node in made.first.nodes.items():
        facts[name]["state"]["deployment"] = node.deployment
    assert verdicts(cluster, facts) == ["warn"]


def test_a_ring_is_told_once_to_reserve_the_addresses_that_dhcp_gave():
    cluster = inventory(3)
    facts = facts_of(cluster)
    facts["spark2"]["network"]["interfaces"]["enP7s7"]["leased"] = True
    made = make(cluster, facts)
    assert [found.remedy for found in made.findings if found.check == "addresses"] == [
        "In your router, reserve 203.0.113.2 for spark2."
    ]
    facts["spark2"]["state"]["deployment"] = made.first.nodes["spark2"].deployment
    assert not [found for found in make(cluster, facts).findings if found.check == "addresses"]


def test_four_nodes_without_cables_are_sent_to_a_switch():
    with pytest.raises(Refusal, match="connect a port 0 to the switch"):
        cabling.discover("abcd", "auto", heard_on("abcd", []))


def test_sizes_that_no_topology_takes_are_refused():
    with pytest.raises(Refusal, match="17 hosts; a cluster has at most 16"):
        inventory(17)
    for count, topology in ((3, "pair"), (2, "ring"), (5, "ring")):
        with pytest.raises(Refusal, match=f"spark_topology is {topology}.* the inventory has {count}"):
            cabling.discover("abcde"[:count], topology, {})


@examples(15)
@given(clusters())
@example(LARGEST)
def test_the_drawing_shows_each_node_port_and_subnet_once(cluster):
    made, _ = planned(*cluster)
    picture = "\n".join(drawing.draw(made.topology, made.links, {n: node.interfaces for n, node in made.nodes.items()}))
    assert sorted(re.findall(r"\[(\w+)\]", picture)) == sorted(made.nodes)
    subnets = {str(ip_interface(address).network) for node in made.nodes.values() for address in node.addresses}
    assert sorted(re.findall(r"[\d.]+/24", picture)) == sorted(subnets)
    drawn = re.findall(r"port (\d)\W+\[(\w+)\]", picture)
    if made.topology != "switch":
        drawn += [end[::-1] for end in re.findall(r"\[(\w+)\]\W+port (\d)", picture)]
    assert sorted(drawn) == sorted((str(port), node) for link in made.links for node, port in link.items())


@pytest.mark.parametrize(("sample", "topology"), [("pair", "pair"), ("trio", "ring"), ("switch", "switch")])
def test_the_samples_plan_as_the_manual_draws_them(sample, topology):
    command = [Path(sys.executable).with_name("gb10"), "plan", "-i", f"spark-{sample}"]
    output = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    assert f"Topology: {topology}" in output
    picture = re.search(r"\nCables\n(.*?)\n\n", output, re.DOTALL)[1]
    assert re.sub(r"(?m)^  ", "", picture) in (ROOT / "docs/guide/network.md").read_text()


def test_replicas_share_nothing_but_the_head():
    made = make(inventory(4, spark_nodes_per_replica=2, spark_topology="switch"))
    assert (made.first.replicas, made.first.split.tensor) == ([["spark1", "spark2"], ["spark3", "spark4"]], 2)
    assert made.first.nodes["spark4"].env["RAY_ADDRESS"].startswith(made.nodes["spark3"].control_address)
    assert "--host=192.168.100.12" in made.first.nodes["spark3"].argv


def test_pairs_in_a_ring_of_four_may_use_ray():
    made = make(inventory(4, spark_nodes_per_replica=2, spark_topology="ring"))
    assert list(made.first.nodes["spark2"].deployment["units"]) == ["ray-worker"]
    assert "NCCL_ALGO" not in made.first.nodes["spark2"].env


@pytest.mark.parametrize("size", [2, 4])
def test_a_replica_size_that_leaves_nodes_over_is_refused(size):
    assert any("Use one of 1, 3" in text for text in failures(make(inventory(3, spark_nodes_per_replica=size))))
