import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.hardware import PORT_OF, PORTS
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.network import firewall_plan

DENYING = "Status: active\nLogging: on (low)\nDefault: deny (incoming), allow (outgoing), disabled (routed)\n"


class Cluster:
    def __init__(self, count, **variables):
        self.settings = loading.load({f"spark{n}": {"spark_node": n, **variables} for n in range(1, count + 1)})
        self.facts = offline_facts.facts(self.settings)

    @property
    def nodes(self):
        made = plan.make(self.settings, self.facts, lock_files.read_locks(self.settings)).as_json()
        return {name: node | made["models"][""]["nodes"][name] for name, node in made["nodes"].items()}

    def runs(self, nodes):
        """Give the nodes the addresses and the deployment of a plan."""
        for name in nodes.keys() & self.facts.keys():
            self.facts[name]["state"]["deployment"] = nodes[name]["deployment"]
            for interface, address in nodes[name]["interfaces"].items():
                self.interface(name, interface)["addresses"] = [address]
        return self

    def interface(self, name, interface=None):
        network = self.facts[name]["network"]
        return network["interfaces"][interface or network["default_interfaces"][0]]

    def spec(self, name="spark1", settled=False):
        return firewall_plan.spec(name, self.settings, self.nodes, self.facts, settled)

    def warnings(self, added=(), status=DENYING, cookies=False):
        found = {"ufw": {"status": status, "added": "".join(f"ufw {r}\n" for r in added)}, "always_cookies": cookies}
        cabled = self.nodes["spark1"]["interfaces"]
        return [str(each) for each in firewall_plan.findings("spark1", self.settings, cabled, self.spec(), found)]


def test_a_pair_trusts_the_qsfp_ports_and_nothing_on_the_lan():
    spec = Cluster(2).spec()
    assert spec["interfaces"] == sorted(PORT_OF)
    assert spec["subnets"] == ["192.168.100.0/23"]
    assert spec["peers"] == []


def test_a_ring_trusts_the_other_nodes_on_the_lan():
    assert Cluster(3).spec("spark2")["peers"] == ["203.0.113.1", "203.0.113.3"]


def test_only_the_head_keeps_the_api_port_open():
    pair = Cluster(2, spark_api_port=9000, spark_engine_port=9001)
    assert [(pair.spec(name)["open"], pair.spec(name)["closed"]) for name in pair.facts] == [
        ([9000], [9001, 8872, 8874]),
        ([], [9001, 8872, 8874]),
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_the_table_is_the_same_before_and_after_the_first_run(count):
    cluster = Cluster(count)
    before = cluster.spec()
    cluster.runs(cluster.nodes)
    assert cluster.spec() == cluster.spec(settled=True) == before


def test_a_ring_that_becomes_a_pair_is_let_in_until_the_pair_serves():
    pair = Cluster(2).runs(Cluster(3).nodes)
    assert pair.spec()["peers"] == ["203.0.113.2"]
    assert pair.spec(settled=True)["peers"] == []


def test_old_fabric_subnets_are_let_in_until_the_new_ones_serve():
    pair = Cluster(2, spark_fabric_network="10.213.0.0").runs(Cluster(2).nodes)
    assert pair.spec()["subnets"] == ["10.213.0.0/23", "192.168.100.0/23"]
    assert pair.spec(settled=True)["subnets"] == ["10.213.0.0/23"]


def test_an_address_that_dhcp_took_away_is_dropped_at_once():
    ring = Cluster(3).runs(Cluster(3).nodes)
    ring.interface("spark2")["addresses"] = ["203.0.113.77/24"]
    assert ring.spec()["peers"] == ["203.0.113.3", "203.0.113.77"]


def test_a_peers_wifi_on_the_same_lan_counts_and_its_docker_bridge_does_not():
    ring = Cluster(3)
    for interface, address in (("wlP9s9", "203.0.113.52/24"), ("docker0", "172.17.0.1/16")):
        ring.facts["spark2"]["network"]["interfaces"][interface] = {**ring.interface("spark2"), "addresses": [address]}
    assert ring.spec()["peers"] == ["203.0.113.2", "203.0.113.3", "203.0.113.52"]


def test_a_qsfp_port_on_the_owners_network_is_not_trusted():
    pair = Cluster(2)
    pair.interface("spark1", PORTS[1][0])["addresses"] = ["10.9.0.5/24"]
    assert set(pair.spec()["interfaces"]) == PORT_OF.keys() - {PORTS[1][0]}


def test_a_fabric_interface_that_carries_the_lan_is_trusted_by_address():
    pair = Cluster(2)
    pair.facts["spark1"]["network"]["default_interfaces"].append(PORTS[0][0])
    assert PORTS[0][0] not in pair.spec()["interfaces"]
    assert pair.spec()["peers"] == ["192.168.100.11", "192.168.101.11"]


def test_a_peer_is_let_in_at_the_half_that_only_the_owner_uses():
    pair = Cluster(2)
    nodes = pair.nodes
    for port, node in enumerate(nodes.values()):
        node["addresses"].remove(node["interfaces"].pop(PORTS[port][1]))
    pair.interface("spark1", PORTS[0][1])["addresses"] = ["10.9.0.5/24"]
    spec = firewall_plan.spec("spark1", pair.settings, nodes, pair.facts, settled=True)
    assert PORTS[0][1] not in spec["interfaces"]
    assert spec["peers"] == ["192.168.100.11"]
    assert firewall_plan.spec("spark2", pair.settings, nodes, pair.facts, settled=True)["peers"] == []


def test_ssh_over_the_fabric_does_not_close_it_to_the_peer():
    pair = Cluster(2)
    usual = pair.runs(pair.nodes).spec()
    pair.facts["spark1"]["network"]["ssh_address"] = "192.168.100.10"
    assert pair.spec() == usual


def test_the_ufw_commands_that_are_named_end_the_warning():
    ring = Cluster(3)
    [warning] = ring.warnings(["allow 22/tcp"])
    commands = warning.partition("Run there: ")[2].split("; ")
    rules = [*(f"in on {name}" for name in sorted(PORT_OF)), "from 203.0.113.2", "from 203.0.113.3", "8000/tcp"]
    assert commands == [f"sudo ufw allow {rule}" for rule in rules]
    assert ring.warnings(command.removeprefix("sudo ufw ") for command in commands) == []


def test_ufw_rules_that_cover_the_need_in_other_words_are_enough():
    added = ["allow from 192.168.0.0/16 comment 'fabric'", "allow from 203.0.113.0/24 to any port 8000 proto tcp"]
    assert Cluster(2).warnings(added) == []
    assert "8000/tcp" in Cluster(2).warnings([added[0], "allow 18000/tcp"])[0]


def test_a_ufw_that_allows_by_default_needs_nothing():
    assert Cluster(2).warnings(status=DENYING.replace("deny", "allow")) == []


def test_constant_syn_cookies_are_named():
    assert "tcp_syncookies" in Cluster(2).warnings(status="", cookies=True)[0]


def test_a_single_node_has_no_empty_set_which_nft_would_refuse():
    rules = firewall_plan.rules(Cluster(1).spec())
    assert "{  }" not in rules
    assert "tcp dport { 8871, 8872, 8874 } goto refuse" in rules


def test_an_interfaces_name_cannot_become_a_rule():
    cluster = Cluster(2)
    wanted = {**cluster.spec(), "interfaces": ['x" } accept #']}
    (refusal,) = firewall_plan.findings("spark1", cluster.settings, {}, wanted, cluster.facts["spark1"]["setup"])
    assert (refusal.status, "interface name" in refusal.message) == ("fail", True)
