"""What each value of spark_existing_fabric plans."""

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan

from lab.situations.handmade import FIRST, SECOND

FILE = "/etc/netplan/40-cx7.yaml"
STATIC = [{FIRST: f"10.1.0.{n}/24", SECOND: f"10.1.1.{n}/24"} for n in (1, 2)]


def make(mode, addresses, leased=False, **network):
    hosts = {f"spark{n}": {"spark_node": n, "spark_existing_fabric": mode} for n in range(1, len(addresses) + 1)}
    cluster = loading.load(hosts)
    facts = offline_facts.facts(cluster)
    if len(addresses) == 2:  # as older guides cable a pair
        facts["spark2"]["heard"] = {}
        offline_facts.hear(facts, ({"spark1": 0, "spark2": 0},))
    for node, own in zip(facts.values(), addresses, strict=True):
        node["network"].update({"foreign": {FILE: sorted(own)}, **network})
        for name, address in own.items():
            node["network"]["interfaces"][name].update(addresses=[address], leased=leased)
    return plan.make(cluster, facts, lock_files.read_locks(cluster), ["fabric"])


def said(made, status):
    return " ".join(str(finding) for finding in made.findings if finding.status == status)


def test_stop_names_the_file_and_both_options():
    for words in ("40-cx7.yaml already configures", "spark_existing_fabric: use", "spark_existing_fabric: replace"):
        assert words in said(make("stop", STATIC), "fail")


def test_a_file_for_the_other_port_is_no_obstacle():
    assert not said(make("stop", [{"enp1s0f1np1": f"10.1.0.{n}/24"} for n in (1, 2)]), "fail")


@pytest.mark.parametrize(
    ("addresses", "count", "warning"),
    [
        (STATIC, 2, "has MTU 1500"),
        ([{SECOND: f"10.1.0.{n}/30"} for n in (1, 2)], 1, f"Only {SECOND}"),
        ([{FIRST: f"10.1.0.{n}/24", SECOND: f"10.1.0.1{n}/24"} for n in (1, 2)], 1, f"Only {FIRST}"),
        ([{FIRST: f"169.254.{n}.7/16"} for n in (1, 2)], 1, "link-local"),
    ],
)
def test_use_plans_with_what_is_there(addresses, count, warning):
    made = make("use", addresses)
    assert (said(made, "fail"), made.changes_fabric) == ("", False)
    assert warning in said(made, "warn")
    assert made.nodes["spark2"].addresses == list(addresses[1].values())[:count]
    assert [path["mtu"] for path in made.nodes["spark1"].paths] == [1500] * count


@pytest.mark.parametrize(
    ("addresses", "words"),
    [
        ([{FIRST: "10.1.0.1/24"}, {FIRST: "10.2.0.2/24"}], "spark2 port 0 has 10.2.0.2/24"),
        ([{FIRST: "10.1.0.1/24"}] * 2, "distinct addresses"),
        ([{}, {}], "spark1 port 0 has no address"),
        ([{FIRST: f"169.254.0.{n}/16", "enp1s0f1np1": f"169.254.1.{n}/16"} for n in (1, 2, 3)], "its own subnet"),
    ],
)
def test_use_refuses_what_cannot_work(addresses, words):
    assert words in said(make("use", addresses), "fail")


@pytest.mark.parametrize("wins", [False, True])
def test_a_profile_without_an_address_stays_unless_it_would_win(wins):
    made = make("stop", [{}, {}], foreign={"/etc/netplan/99.yaml": [FIRST]}, addressless={"/etc/netplan/99.yaml": wins})
    assert not said(made, "fail")
    assert made.nodes["spark1"].fabric_change["adopt"] == [FIRST] * wins


def test_a_dhcp_profile_that_holds_a_lease_is_a_fabric():
    assert "already configures" in said(make("stop", STATIC, True, addressless={FILE: False}), "fail")


def test_replace_adopts_and_releases():
    made = make("replace", STATIC)
    change = made.nodes["spark1"].fabric_change
    assert (said(made, "fail"), change["adopt"], change["released"]) == ("", [SECOND, FIRST], STATIC[0])


def test_replace_spares_a_port_below_the_default_route():
    made = make("replace", STATIC, stacked={"enP7s7": ["bond0"], "bond0": [FIRST]})
    assert f"{FIRST} carries the default route" in said(made, "fail")


def test_another_engine_forbids_only_a_change():
    assert "raylet (process 7)" in said(make("replace", STATIC, foreign_engines=["raylet (process 7)"]), "fail")
    assert not said(make("use", STATIC, foreign_engines=["raylet (process 7)"]), "fail")
