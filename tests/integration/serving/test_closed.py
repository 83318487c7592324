import pytest

from lab.clients.scan import open_ports
from lab.layout import PORTS
from lab.owner import eventually

SERVER = "python3 -m http.server --directory /var/empty --bind :: 0"

pytestmark = pytest.mark.leaves_as_found


def listening(owner, node, match=""):
    lines = owner.sh(node, "ss -Hltnp").splitlines()
    return {int(line.split()[3].rpartition(":")[2]) for line in lines if match in line}


@pytest.fixture
def ports(owner):
    """On spark2, a server of the service's user and one of the owner's, each on a port that the kernel picks."""
    found = {}
    for user in ("gb10", "owner"):
        owner.sh("spark2", f"systemd-run --collect --unit=closed-{user} --property=User={user} {SERVER}")
        pid = owner.sh("spark2", f"systemctl show --value --property=MainPID closed-{user}")
        [found[user]] = eventually(lambda pid=pid: listening(owner, "spark2", f"pid={pid},"))
    yield found
    owner.sh("spark2", "systemctl stop closed-gb10 closed-owner")


def test_only_the_services_ports_are_closed_over_ipv4_and_ipv6(lab, owner, ports):
    link_local = owner.sh("spark2", "ip -6 -brief address show dev enP7s7 scope link").split()[2].partition("/")[0]
    for address in (lab.address("spark2"), f"{link_local}%enP7s7"):
        assert open_ports(lab, address, ports.values()) == {ports["owner"]}


def test_a_fabric_address_is_open_to_the_peer_but_not_by_way_of_the_lan(lab, owner, ports):
    subnet = owner.sh("spark1", "ip -4 route show dev enp1s0f0np0").split()[0]
    address = owner.sh("spark2", f"ip -4 -brief address show to {subnet}").split()[2].partition("/")[0]
    owner.sh("lan", f"ip route add {address} via {lab.address('spark2')}")
    try:
        assert open_ports(lab, address, ports.values()) == {ports["owner"]}
    finally:
        owner.sh("lan", f"ip route del {address}")
    assert open_ports(lab, address, ports.values(), client="spark1") == set(ports.values())


@pytest.mark.parametrize(
    "commands",
    [
        "systemctl start nftables",
        "systemctl start nftables; systemctl reload nftables",
        "systemctl start nftables; systemctl stop nftables",
        "nft flush ruleset; systemctl start gb10-firewall",
    ],
)
def test_the_table_comes_back_after_a_flush(lab, owner, ports, commands):
    try:
        owner.sh("spark2", f"set -e; {commands}")
        assert open_ports(lab, lab.address("spark2"), ports.values()) == {ports["owner"]}
    finally:
        owner.sh("spark2", "systemctl stop nftables")


def test_each_half_is_known_by_its_own_hardware_address(lab, owner):
    owner.sh("spark1", "ip neighbour flush all; ping -c1 192.168.100.11; ping -c1 192.168.101.11")
    for subnet, interface in enumerate(PORTS[1], 100):
        assert owner.sh("spark2", f"sysctl -n net.ipv4.conf.{interface}.arp_ignore") == "1"
        hardware = owner.sh("spark2", f"cat /sys/class/net/{interface}/address")
        assert hardware in owner.sh("spark1", f"ip neighbour show 192.168.{subnet}.11")
