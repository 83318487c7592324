"""spark_api_address: what is refused, what each node gets, how gateways are steered together, and what status says."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import batches, procedure
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.json_values import digest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.step_records import Present
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import redactions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import status_report

from tests.unit.controller.clusters import facts_of, failures, inventory, make
from tests.unit.status.states import state

ADDRESS, SETTINGS = "192.0.2.50", "/etc/gb10/keepalived.conf"
PAIR = inventory(spark_api_address=ADDRESS, spark_model="a/b")


def with_network(**changes):
    facts = facts_of(PAIR)
    facts["spark2"]["network"].update(changes)
    return facts


@pytest.mark.parametrize("text", ["192.0.2.50/24", "192.0.2.50:8000", "api.lan", "fd00::5", "127.0.0.9", "192.0.02.5"])
def test_only_a_plain_ipv4_address_is_taken(text):
    with pytest.raises(Refusal, match="must be a free IPv4 address"):
        inventory(spark_api_address=text)


@pytest.mark.parametrize(
    ("own", "why"),
    [
        ("198.51.100.7/24", "is outside this node's LAN (198.51.100.0/24)"),
        (f"{ADDRESS}/24", "is this node's own address"),
        ("192.0.2.51/31", "stands for the whole subnet"),
    ],
)
def test_it_has_to_suit_each_nodes_subnet(own, why):
    facts = facts_of(PAIR)
    facts["spark2"]["network"]["interfaces"]["enP7s7"]["addresses"] = [own]
    (refusal,) = failures(make(PAIR, facts))
    assert f"spark2: spark_api_address {ADDRESS} {why}" in refusal


def test_an_answer_to_the_probe_is_refused_unless_a_node_has_the_address():
    facts = with_network(address_owner="02:00:00:00:00:07")
    assert "is in use, by the machine with the MAC address 02:00:00:00:00:07" in str(*failures(make(PAIR, facts)))
    facts["spark1"]["network"]["floating"] = {"address": ADDRESS, "is_here": True}
    assert failures(make(PAIR, facts)) == []


def test_a_node_must_not_be_reached_at_it():
    assert "Set ansible_host" in str(*failures(make(PAIR, with_network(ssh_address=ADDRESS))))


def test_a_new_gateway_needs_a_run_that_gives_it_routes():
    assert any("Run site.yml as a whole" in each for each in failures(make(PAIR, None, ["gateway"])))


def test_each_node_gets_a_gateway_whose_files_do_not_depend_on_the_others():
    pair, trio = make(PAIR), make(inventory(3, spark_api_address=ADDRESS, spark_topology="switch"))
    assert pair.url == f"http://{ADDRESS}:8000/v1"
    assert pair.setup["spark1"].gateway["config"] == pair.setup["spark2"].gateway["config"]
    assert "tcp sport { 8000 } accept" in pair.setup["spark2"].firewall_rules
    assert pair.setup["spark2"].writes[SETTINGS] == trio.setup["spark2"].writes[SETTINGS]
    assert pair.setup["spark1"].writes[SETTINGS] != pair.setup["spark2"].writes[SETTINGS]


def test_a_node_that_is_left_alone_keeps_the_address():
    alone = inventory(1, spark_api_address=ADDRESS, spark_model="a/b")
    had = make(PAIR).setup["spark1"].writes
    facts = facts_of(alone)
    facts["spark1"]["network"]["floating"] = {"address": ADDRESS, "is_here": True}
    running = ["gb10-address"]
    facts["spark1"]["setup"].update(active=running, enabled=running, files={path: digest(had[path]) for path in had})
    assert make(alone, facts).setup["spark1"].starts["gb10-address"] == "reloaded"
    facts["spark1"]["setup"]["files"][SETTINGS] = digest("another interface")
    assert make(alone, facts).setup["spark1"].starts["gb10-address"] == "restarted"


def test_without_the_variable_a_worker_gets_nothing_of_it():
    facts = facts_of(inventory())
    facts["spark2"]["host"]["missing_packages"] = ["haproxy", "keepalived", "curl"]
    made = make(inventory(), facts)
    assert (made.nodes["spark2"].system_packages, made.setup["spark2"].gateway) == ([], None)
    assert not any(setup.elects or SETTINGS in setup.writes for setup in made.setup.values())


def test_the_tls_key_is_blanked_on_every_node_that_has_it():
    key = "-----BEGIN PRIVATE KEY-----secret-----END PRIVATE KEY-----"
    for variables, is_known in (({"spark_api_address": ADDRESS}, True), ({}, False)):
        assert ("secret" in redactions.of(inventory(spark_tls_key=key, **variables), "spark2")["secrets"]) == is_known


def restart_of_the_second(second_has):
    routes = {f"spark{n}": {"address": f"10.0.0.{n}:1", "held": False, "up": True} for n in (1, 2)}
    documents = {
        name: {"nodes": [name], "leads": True, "engine": f"http://{route['address']}", "addresses": {}}
        for name, route in routes.items()
    }
    same = {"stale": [], "differs": False, "running": True, "watch": {}, "attempt": None, "gateway": routes}
    surveys = {name: same | {"document": document} for name, document in documents.items()}
    surveys["spark2"] |= second_has
    scope = batches.Scope("", "spark1", list(surveys), 9)
    made = batches.Rollout(scope, ["vllm-serve"], surveys, documents, None, Present(), "change")
    return made, {step.name: step.requests for step in procedure.resume(made, ["spark2"], None)}


def test_a_replica_is_drained_and_admitted_at_every_gateway():
    made, batch = restart_of_the_second({"gateway_node": "10.0.0.2"})
    assert (list(batch["drain"]), list(batch["admit"])) == (["spark1", "spark2"], ["spark1", "spark2"])
    assert made.control_addresses("spark2") == ["10.0.0.2"]
    assert list(restart_of_the_second({})[1]["drain"]) == ["spark1"]


def test_a_gateway_that_lacks_a_route_or_holds_it_counts():
    held = {"spark1": {"address": "10.0.0.1:1", "held": True, "up": False}}
    made, _ = restart_of_the_second({"gateway_node": "10.0.0.2", "gateway": held})
    assert batches.routes("spark1", made.surveys) == {
        "spark1": {"address": "10.0.0.1:1", "held": True, "up": True},
        "spark2": {"address": None, "held": False, "up": True},
    }


@pytest.mark.parametrize(
    ("holders", "verdict", "note"),
    [
        (["spark2"], "serving", ""),
        ([], "down", "nor does any other node"),
        (["spark1", "spark2"], "degraded", "spark1 has the API's address, and so has spark2"),
    ],
)
def test_status_wants_exactly_one_holder(holders, verdict, note):
    head = state("spark1")
    nodes = {name: state(name) | {"gateway": head["gateway"]} for name in PAIR.names}
    for name, node in nodes.items():
        node["network"] = head["network"] | {"floating": {"address": ADDRESS, "is_here": name in holders}}
    report = status_report.make(PAIR.models[0], nodes, {})
    assert (report["state"], report["address_on"], report["url"]) == (verdict, holders, f"http://{ADDRESS}:8000/v1")
    assert [note in each for each in report["notes"]] == [True] * bool(note)
