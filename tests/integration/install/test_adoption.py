"""A pair that was set up by hand: refused, used as it is, taken over layout by layout, and given back."""

import json
from pathlib import Path

import pytest

from lab.owner import eventually
from lab.situations import handmade
from lab.situations.handmade import FIRST, SECOND, WIFI_PASSWORD
from lab.starts import Bare

FABRIC = str(Path(__file__).with_name("fabric.yml"))
FOLDERS = "/etc/netplan /etc/NetworkManager/system-connections"
OURS = {
    "spark1": [(["192.168.100.10/24"], 9000), (["192.168.101.10/24"], 9000)],
    "spark2": [(["192.168.100.11/24"], 9000), (["192.168.101.11/24"], 9000)],
}

pytestmark = pytest.mark.starts_from(Bare())


def files(owner, node):
    listing = owner.sh(node, f"find {FOLDERS} -type f -printf '%p %m %u ' -exec sha256sum {{}} ';'")
    return dict(line.split(" ", 1) for line in listing.splitlines())


def halves(owner, node):
    links = {link["ifname"]: link for link in json.loads(owner.sh(node, "ip -json address"))}
    return [
        (
            [f"{a['local']}/{a['prefixlen']}" for a in links[name]["addr_info"] if a["family"] == "inet"],
            links[name]["mtu"],
        )
        for name in (FIRST, SECOND)
    ]


@pytest.fixture(autouse=True)
def cabled_as_in_old_guides(lab):
    lab.cable("spark1:0", "spark2:0")


@pytest.fixture
def originals(lab, owner):
    """The first version of each file that the owner ever had."""
    return {node: files(owner, node) for node in lab.nodes}


@pytest.fixture
def by_hand(lab, owner, originals):
    def put(node, layout, mode="600"):
        for path, text in layout.items():
            lab.exec(node, "sh", "-c", f"cat > {path} && chmod {mode} {path}", stdin=text)
        originals[node] = {path: found for path, found in files(owner, node).items() if path in layout} | originals[
            node
        ]
        owner.sh(node, "nmcli connection reload; netplan apply")

    return put


def replace(owner, playbook=FABRIC):
    result = owner.play(playbook, "-e", "spark_existing_fabric=replace", "-vvv", "--diff")
    assert WIFI_PASSWORD not in result.output
    assert {node: halves(owner, node) for node in OURS} == OURS
    return result


def by_default_the_run_stops(owner, by_hand, originals):
    by_hand("spark1", handmade.guide_static(10), mode="640")
    by_hand("spark2", handmade.one_half_and_wifi(20) | handmade.factory())
    result = owner.play(FABRIC, fails=True)
    assert f"40-cx7.yaml already configures {SECOND}, {FIRST}." in result.text
    assert f"01-qsfp.yaml already configures {FIRST}." in result.text
    assert "spark_existing_fabric: use" in result.text
    assert "90-NM" not in result.text
    assert {node: files(owner, node) for node in OURS} == originals


def the_fabric_serves_as_it_is(owner, originals):
    before = {node: owner.sh(node, "systemctl show -p InvocationID NetworkManager") for node in OURS}
    result = owner.play("site.yml", "-e", "spark_existing_fabric=use")
    assert "has MTU 1500" in result.text
    assert "Paris" in owner.ask()
    assert halves(owner, "spark2") == [(["192.168.100.20/24"], 1500), ([], 1500)]
    assert {node: files(owner, node) for node in OURS} == originals
    assert {node: owner.sh(node, "systemctl show -p InvocationID NetworkManager") for node in OURS} == before


def a_peer_may_arrive_at_the_half_that_is_not_in_use(owner):
    """Either half may win the race to answer ARP."""
    other = owner.sh("spark1", f"cat /sys/class/net/{SECOND}/address")
    owner.sh("spark2", f"ip neigh replace 192.168.100.10 lladdr {other} dev {FIRST}")
    status = owner.sh("spark2", "curl -sm5 -w '%{http_code}' http://192.168.100.10:8871/health")
    owner.sh("spark2", f"ip neigh del 192.168.100.10 dev {FIRST}")
    assert status == "200"


def a_wall_between_the_nodes_is_named_and_not_waited_out(owner):
    before = owner.invocations()
    wall = "table inet wall { chain out { type filter hook output priority 0; tcp dport 8871 reject; }; }"
    owner.sh("spark2", f"nft '{wall}'")
    result = owner.play("site.yml", "-e", "spark_existing_fabric=use")
    owner.sh("spark2", "nft delete table inet wall")
    assert "spark2: The model answered on spark1, but this node cannot reach" in result.text
    assert owner.invocations() == before


def a_serving_fabric_is_taken_over_and_the_wifi_stays(owner):
    replace(owner, "site.yml")
    assert "Paris" in owner.ask()
    assert "/etc/netplan/40-cx7.yaml" not in files(owner, "spark1")
    assert WIFI_PASSWORD in owner.sh("spark2", "netplan get wifis")
    assert WIFI_PASSWORD not in owner.sh("spark2", "journalctl --all; cat /var/log/gb10/fabric.log")


def an_engine_that_is_not_ours_forbids_a_change(owner, by_hand):
    owner.play("stop.yml")
    by_hand("spark1", handmade.nvidia_sync(1) | handmade.guide_link_local())
    by_hand("spark2", handmade.vllm_docker(12) | handmade.guide_link_local())
    owner.sh(
        "spark2", "cp /usr/bin/sleep /usr/local/bin/raylet; systemd-run --unit=theirs --service-type=exec raylet 1d"
    )
    pid = owner.sh("spark2", "systemctl show --value -p MainPID theirs")
    result = owner.play(FABRIC, "-e", "spark_existing_fabric=replace", fails=True)
    owner.sh("spark2", "systemctl stop theirs")
    assert f"not ours: raylet (process {pid})" in result.text
    assert result.changed == 0


def the_files_of_other_tools_are_taken_over(owner):
    replace(owner)
    for node in OURS:
        assert not [path for path in files(owner, node) if "sync" in path or "docker" in path]
        assert "enp1s0f1np1" in owner.sh(node, "cat /etc/netplan/40-cx7.yaml")


def profiles_and_a_bridge_are_taken_over(owner, by_hand):
    by_hand("spark1", handmade.desktop(1) | handmade.keyfile(1))
    by_hand("spark2", handmade.bridge(2))
    eventually(lambda: "br7" in owner.sh("spark2", "ip link"))
    replace(owner)
    assert "br7" not in owner.sh("spark2", "ip link")


def uninstall_gives_every_file_back(owner, originals):
    owner.play("uninstall.yml", "-e", "spark_confirm=yes")
    assert {node: files(owner, node) for node in OURS} == originals
    eventually(lambda: "192.168.100.20/24" in halves(owner, "spark2")[0][0])
    assert "192.168.100.11/24" not in halves(owner, "spark2")[0][0]


def test_a_handmade_fabric_is_used_then_taken_over_and_given_back(owner, by_hand, originals):
    by_default_the_run_stops(owner, by_hand, originals)
    the_fabric_serves_as_it_is(owner, originals)
    a_peer_may_arrive_at_the_half_that_is_not_in_use(owner)
    a_serving_fabric_is_taken_over_and_the_wifi_stays(owner)
    uninstall_gives_every_file_back(owner, originals)


@pytest.mark.rare
def test_the_layouts_of_other_tools_are_taken_over_and_given_back(owner, by_hand, originals):
    by_default_the_run_stops(owner, by_hand, originals)
    the_fabric_serves_as_it_is(owner, originals)
    a_wall_between_the_nodes_is_named_and_not_waited_out(owner)
    a_serving_fabric_is_taken_over_and_the_wifi_stays(owner)
    an_engine_that_is_not_ours_forbids_a_change(owner, by_hand)
    the_files_of_other_tools_are_taken_over(owner)
    profiles_and_a_bridge_are_taken_over(owner, by_hand)
    uninstall_gives_every_file_back(owner, originals)


@pytest.mark.rare
def test_profiles_without_an_address_are_no_fabric(lab, owner):
    owner.sh("spark1", f"nmcli connection add type ethernet ifname {FIRST} con-name off ipv4.method disabled")
    owner.sh("spark1", f"nmcli connection add type ethernet ifname {SECOND} con-name asks")
    later = f"network: {{ethernets: {{{FIRST}: {{dhcp4: true, mtu: 1500}}}}}}"
    owner.sh("spark2", f"umask 077; echo '{later}' > /etc/netplan/99-asks.yaml")
    before = files(owner, "spark1")
    assert "99-asks.yaml already configures" in owner.play(FABRIC).text
    assert before.items() < files(owner, "spark1").items()
    lab.reboot(*lab.nodes)
    eventually(lambda: {node: halves(owner, node) for node in OURS} == OURS)


@pytest.mark.rare
def test_under_networkd_the_lan_stays_too(lab, owner):
    for node in lab.nodes:
        owner.sh(node, "umask 077; echo 'network: {renderer: networkd}' > /etc/netplan/01-server.yaml")
        owner.sh(node, "systemd-run --unit=addresses --service-type=exec ip -4 monitor address dev enP7s7")
    owner.play(FABRIC)
    assert {node: halves(owner, node) for node in OURS} == OURS
    for node in lab.nodes:
        assert f"10-netplan-{FIRST}.network" in owner.sh(node, f"networkctl status {FIRST}")
        assert "Deleted" not in owner.sh(node, "journalctl --unit addresses")
