import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.network import bandwidth
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import bandwidth_report

LINK = {"interface": "enp1s0f0np0", "node": "spark2", "address": "10.0.0.2", "port": 18515, "transport": "rdma"}
HEADING = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"


def paths_of(facts):
    def address(node, interface):
        return facts[node]["network"]["interfaces"][interface]["addresses"][0].partition("/")[0]

    return {
        name: [
            {"interface": half, "source": address(name, half), "node": peer, "address": address(peer, half)}
            for peer in facts
            if peer != name
            for half in node["network"]["interfaces"]
        ]
        for name, node in facts.items()
    }


@pytest.mark.parametrize("count", [2, 3, 16])
def test_every_half_is_measured_in_few_tests(switched, count):
    facts = switched(count)
    made = bandwidth_report.requests(paths_of(facts), facts)
    links = [link for request in made.values() for link in request["measure"]]
    assert len({link[end] for link in links for end in ("source", "address")}) == 2 * count
    assert len({link["port"] for link in links}) == len(links) == count + count % 2
    assert all(link in made[link["node"]]["serve"] and link["transport"] == "rdma" for link in links)


def test_an_end_without_rdma_means_tcp_and_an_absent_peer_is_skipped(switched):
    facts = switched(2)
    paths = paths_of(facts)
    facts["spark2"]["network"]["interfaces"]["enp1s0f0np0"]["rdma"] = None
    links = bandwidth_report.requests(paths, facts)["spark1"]["measure"]
    assert [link["transport"] for link in links] == ["tcp", "rdma"]
    del facts["spark2"]
    results = bandwidth.measure(bandwidth_report.requests(paths, facts)["spark1"])
    assert [finding.status for finding in bandwidth_report.findings({"spark1": results})] == ["skipped"] * 2


@pytest.mark.parametrize(
    ("result", "status", "words"),
    [
        ({"gbps": 109.0}, "ok", "109.0"),
        ({"gbps": 70.0}, "warn", "again"),
        ({"gbps": 13.0}, "fail", "plugged in"),
        ({"gbps": 13.0, "transport": "tcp"}, "ok", "not judged"),
        ({"error": "refused"}, "fail", "refused"),
    ],
)
def test_figures_are_judged(result, status, words):
    (finding,) = bandwidth_report.findings({"spark1": [{**LINK, **result}]})
    assert finding.status == status
    assert words in str(finding)


def test_a_server_without_the_tool_is_not_a_bad_link():
    results = {"spark1": [{**LINK, "error": "refused"}], "spark2": [{**LINK, "missing": "perftest"}]}
    (finding,) = bandwidth_report.findings(results)
    assert (finding.node, finding.status, finding.remedy) == ("spark2", "unknown", "Run `sudo apt install perftest`.")


def test_the_tools_reports_are_read():
    row = " 65536      416000           0.00               109.05 \t\t   0.208000\n"
    assert bandwidth.parse_perftest(HEADING + row) == 109.05
    assert bandwidth.parse_perftest(HEADING + " Completion with error at client\n") is None
    assert bandwidth.parse_perftest(HEADING.replace("Gb/", "MB/") + row) is None
    assert bandwidth.parse_iperf3('{"end": {"sum_received": {"bits_per_second": 2.5e10}}}') == (25, "")
    assert bandwidth.parse_iperf3('{"end": {}, "error": "unable to connect"}') == (None, "unable to connect")
    assert bandwidth.parse_iperf3("") == (None, "")
