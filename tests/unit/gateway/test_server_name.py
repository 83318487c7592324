"""The host in the URL that clients are given, and the warnings about a certificate."""

import datetime
import ipaddress
import json
import socket
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.scrub import Scrubber
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import status
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import (
    own_monitoring,
    server_name,
    status_report,
)
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gb10.commands.set_up import endpoint, plan

HEAD, FLOATING = "192.0.2.11", "192.0.2.50"
ENDED = "certificate ended on 2021-03-04 at 00:00 UTC"


def pem(*names, common="Our gateway", year=2099):
    """Return a certificate for these names and addresses, and its key."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={common}")
    start = datetime.datetime(2020, 3, 4)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, start, start.replace(year=year))
    entries = [x509.IPAddress(ipaddress.ip_address(n)) if n[0].isdigit() else x509.DNSName(n) for n in names]
    draft = draft.add_extension(x509.SubjectAlternativeName(entries), False) if names else draft
    form = serialization.Encoding.PEM
    secret = key.private_bytes(form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (draft.sign(key, hashes.SHA256()).public_bytes(form) + secret).decode()


def hosts(head=HEAD, **variables):
    places = {"spark1": head, "spark2": "192.0.2.12"}
    return {name: {"spark_node": int(name[-1]), "ansible_host": at, **variables} for name, at in places.items()}


def cluster(head=HEAD, **variables):
    return loading.load(hosts(head, **variables))


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """All that the controller's resolver knows."""
    known = {HEAD: HEAD, FLOATING: FLOATING}

    def look_up(host, _):
        if host not in known:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (known[host], 0))]

    monkeypatch.setattr(server_name, "socket", SimpleNamespace(getaddrinfo=look_up))
    return known


@pytest.mark.parametrize(
    ("names", "at_the_head", "floating"),
    [
        (["LLM.example"], "llm.example", "llm.example"),
        (["llm.example", HEAD], HEAD, "llm.example"),
        (["llm.example", FLOATING], "llm.example", FLOATING),
        (["localhost", "127.0.0.1", "llm.example", "api.example"], "llm.example", "llm.example"),
        (["spark2.example", "llm.example", "spark1.example"], "spark1.example", "llm.example"),
        (["spark2", "spark1"], "spark1", "spark1"),
        (["*.lab.example"], "spark1.lab.example", "spark1.lab.example"),
        (["lab.example", "*.lab.example"], "spark1.lab.example", "spark1.lab.example"),
        (["*.lab.example", "llm.lab.example"], "llm.lab.example", "llm.lab.example"),
        (["localhost", "$(id).example", "192.0.2.99"], HEAD, FLOATING),
    ],
    ids=str,
)
def test_a_name_is_chosen_although_the_controller_knows_none(names, at_the_head, floating):
    assert server_name.url(cluster(), f"https://{HEAD}:8000/v1", pem(*names)) == f"https://{at_the_head}:8000/v1"
    assert server_name.host(cluster(spark_api_address=FLOATING), FLOATING, pem(*names)) == floating


def test_of_several_names_the_one_that_leads_to_the_gateway_wins(dns):
    dns |= {"www.example": "192.0.2.80", "llm.example": HEAD}
    assert server_name.host(cluster(), HEAD, pem("spark1.example", "www.example", "llm.example")) == "llm.example"


def test_a_wildcard_covers_ansible_host_by_one_label():
    assert server_name.host(cluster("big.lab.example"), HEAD, pem("*.lab.example")) == "big.lab.example"
    assert server_name.host(cluster("big.lab.example"), HEAD, pem("*.example")) == "spark1.example"


def test_the_common_name_counts_only_without_another_name():
    assert server_name.host(cluster(), HEAD, pem(common="llm.example")) == "llm.example"
    assert server_name.host(cluster(), HEAD, pem("api.example", common="spark1")) == "api.example"


@pytest.mark.parametrize("certificate", [None, "", pem(), pem("llm.example").replace("\nMII", "\n")], ids=range(4))
def test_without_a_name_the_address_stays(certificate):
    assert server_name.url(cluster(), f"https://{HEAD}:8000/v1", certificate) == f"https://{HEAD}:8000/v1"


@pytest.mark.parametrize(
    ("address", "names", "words"),
    [
        (None, ["llm.example"], None),
        (None, ["*.example"], None),
        (None, ["192.0.2.99"], f"covers neither {HEAD} nor a host name"),
        (FLOATING, ["llm.example"], None),
        (FLOATING, [FLOATING], None),
        (FLOATING, ["*.example"], "use spark1.example, which spark_tls_certificate covers, depend on spark1"),
    ],
)
def test_a_host_that_will_not_do_for_clients_gets_a_warning(address, names, words):
    given, certificate = cluster(spark_api_address=address), pem(*names)
    found = list(server_name.unfit(given, server_name.host(given, address or HEAD, certificate), certificate))
    assert [(each.status, words in each.message) for each in found] == [("warn", True)] * bool(words)


def test_an_owners_prometheus_gets_the_name():
    files = own_monitoring.files(cluster(spark_tls_certificate=pem("llm.example")), "/key")
    jobs = yaml.safe_load(files["gb10-scrape.yml"])["scrape_configs"]
    assert {job["static_configs"][0]["targets"][0] for job in jobs} == {"llm.example:8000"}


@pytest.mark.parametrize(("year", "has_ended"), [(2021, True), (2099, False)])
def test_status_endpoint_and_plan_warn_of_a_certificate_that_has_ended(year, has_ended, tmp_path, monkeypatch):
    certificate, inventory = pem("llm.example", year=year), tmp_path / "hosts.yml"
    inventory.write_text(json.dumps({"spark": {"hosts": hosts(spark_tls_certificate=certificate)}}))
    planned = CliRunner().invoke(plan.command, ["-i", str(inventory)], catch_exceptions=False)
    assert (planned.exit_code, ENDED in planned.stdout) == (0, has_ended)

    public, network = {"port": 8000, "tls": True}, {"floating": {"address": FLOATING, "is_here": True}}
    own = certificate.partition("-----BEGIN PRIVATE")[0]
    head = {**public, "network": network, "certificate": own, "api_key": "k"}
    head["recalled"] = {"decisions": {"cluster": "", "entries": {}}}
    monkeypatch.setattr(
        endpoint, "_ask", lambda *_: {"spark1": head | {"models": {"": {"model": "m", "kind": "chat", "serving": {}}}}}
    )
    shown = CliRunner().invoke(endpoint.command, ["-i", str(inventory)], catch_exceptions=False)
    assert "curl https://llm.example:8000/v1/chat/completions" in shown.stdout
    assert (ENDED in shown.stderr, ENDED in shown.stdout) == (has_ended, False)

    for name, value in {"public": public, "certificate": own, "replicas": {}}.items():
        monkeypatch.setattr(status.routing, name, lambda *_, value=value: value)
    node = dict.fromkeys(("deployment", "watchdog", "token", "run", "attempt", "memory"))
    node |= {"units": {}, "jobs": {}, "errors": [], "network": network}
    node |= {"gateway": Scrubber([]).value(status._gateway(FIRST))}
    report = status_report.make(cluster().models[0], {"spark1": node}, {"spark2": "timed out"})
    assert report["url"] == "https://llm.example:8000/v1"
    assert (f"spark1: the gateway's {ENDED}" in " ".join(report["notes"])) == has_ended
