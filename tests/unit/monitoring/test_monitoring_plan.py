"""Which node runs which part of monitoring, and what stays out of the plan."""

import json

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.unit_names import MONITORING
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import templates
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import own_monitoring

from tests.unit.controller.clusters import facts_of, failures, inventory, make

URL = "https://hooks.example/s3cret"


def started(made):
    return [[unit for unit in setup.starts if unit in MONITORING] for setup in made.setup.values()]


def test_every_node_has_metrics_and_only_the_head_stores_them():
    assert started(make(inventory())) == [["gb10-metrics"]] * 2
    assert started(make(inventory(spark_monitoring=True))) == [list(MONITORING), list(MONITORING[:2])]


def test_turning_it_off_removes_all_but_the_metrics():
    facts = facts_of(inventory())
    facts["spark1"]["setup"]["present"] = list(MONITORING)
    assert make(inventory(), facts).setup["spark1"].removes == list(MONITORING[1:])


def test_a_taken_port_stops_only_a_cluster_that_has_asked_for_monitoring():
    made = make(inventory(spark_engine_port=8874))
    assert (failures(made), started(made)) == ([], [[], []])
    assert "tcp dport { 8871, 8872 }" in make(inventory(spark_api_port=8874)).setup["spark1"].firewall_rules
    facts = facts_of(cluster := inventory(spark_monitoring=True))
    facts["spark1"]["setup"]["port_holders"] = {"gb10-prometheus": "nginx (process 7)"}
    assert "gb10-prometheus cannot listen on port 8876, because nginx" in str(*failures(make(cluster, facts)))


def test_the_alert_url_is_neither_in_the_plan_nor_in_a_refusal():
    made = make(inventory(spark_alert_url=URL))
    assert made.setup["spark2"].alert_url
    assert "s3cret" not in str(made.as_json())
    with pytest.raises(Refusal, match="must be an http or https URL") as refusal:
        inventory(spark_alert_url="hooks.example/s3cret")
    assert "s3cret" not in str(refusal.value)


def test_the_page_fits_haproxys_buffer_and_takes_no_text_for_markup():
    page = templates.render("gateway", "dashboard.html")
    assert len(page.encode()) < 60_000
    assert [word for word in ("innerHTML", "insertAdjacentHTML", "http://", "https://") if word in page] == []


def test_an_owners_prometheus_is_sent_to_the_address_that_clients_use():
    cluster = inventory(spark_api_address="192.0.2.50", spark_tls_certificate="tls.pem")
    files = own_monitoring.files(cluster, "/etc/my: key")
    job = yaml.safe_load(files["gb10-scrape.yml"])["scrape_configs"][0]
    assert (job["scheme"], job["static_configs"]) == ("https", [{"targets": ["192.0.2.50:8000"]}])
    assert job["authorization"] == {"credentials_file": "/etc/my: key"}
    assert "$window" not in str(json.loads(files["gb10-grafana.json"]))
