"""The address at which a run reaches a node, with ssh and the resolver stood in for."""

from dataclasses import dataclass, field

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import route
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play.route import Choice, Route

LAN, FABRIC = "192.0.2.12", "192.168.100.11"


@dataclass
class Machine:
    hostname: str = "spark-b"
    known_as: tuple = ("spark-b.local",)
    addresses: dict = field(default_factory=lambda: {LAN: "enP7s7", FABRIC: "enp1s0f1np1", "172.17.0.1": "docker0"})

    def answer(self, arrival):
        lines = [f"3: {name}    inet {address}/24 scope global" for address, name in self.addresses.items()]
        first = f"Welcome!\ngb10 boot-{self.hostname} {self.hostname} 192.0.2.5 50000 {arrival} 22"
        return "\n".join([first, *lines, "default via 192.0.2.1 dev enP7s7 proto dhcp"])


def choose(host, names, machines, port=22):
    """`names` is what resolves, and `machines` who answers at each address."""

    def ask(options):
        given = dict(option.split("=") for option in options if "=" in option)
        target = given.get("HostName", host)
        address = names.get(target, target)
        if not address[0].isdigit():
            raise route.Unreached(f"ssh: Could not resolve hostname {target}: Name or service not known")
        if address not in machines:
            raise route.Unreached("No route to host")
        if given.get("StrictHostKeyChecking") == "yes" and given["HostKeyAlias"] not in machines[address].known_as:
            raise route.Unreached("Host key verification failed.")
        return machines[address].answer(address)

    def look_up(wanted):
        return {name: names[name] for name in wanted if name in names}

    return route.choose(f"user me\nhostname {host}\nport {port}\n", ask, look_up)


def reachable(machine, *addresses):
    return dict.fromkeys(addresses or (LAN, FABRIC), machine)


def test_an_address_or_dns_name_on_the_lan_is_left_as_it_is():
    assert choose(LAN, {}, reachable(Machine())) == Choice()
    assert choose("b.test", {"b.test": LAN}, reachable(Machine())) == Choice()


@pytest.mark.parametrize("answer", [LAN, FABRIC])
def test_a_local_name_is_held_to_the_lan_whichever_address_it_has_now(answer):
    found = choose("spark-b.local", {"spark-b.local": answer}, reachable(Machine()))
    assert found == Choice(Route(LAN, "spark-b.local"))


def test_a_fabric_address_is_left_for_the_lan_with_the_same_host_key():
    assert choose(FABRIC, {}, reachable(Machine()), port=2222) == Choice(Route(LAN, f"[{FABRIC}]:2222"))


@pytest.mark.parametrize("others", [{}, {LAN: Machine("stranger")}])
def test_the_fabric_stays_in_use_if_the_lan_address_does_not_lead_to_the_node(others):
    assert choose(FABRIC, {}, reachable(Machine(), FABRIC) | others) == Choice(None, over_fabric=True)


@pytest.mark.parametrize(
    ("listed", "present", "known_as"),
    [
        ("spark-b.local", "spark-b-30.local", "spark-b.local"),
        ("spark-b.local", "spark-b-77.local", "spark-b-77.local"),
        ("spark-b.local", "spark-b-2.local", FABRIC),
        ("spark-b-30.local", "spark-b.local", "spark-b-30.local"),
        ("spark-b-200.local", "spark-b-207.local", "spark-b-200.local"),
    ],
)
def test_a_renamed_host_is_found(listed, present, known_as):
    found = choose(listed, {present: FABRIC}, reachable(Machine(known_as=(known_as,))))
    assert found.route == Route(LAN, known_as)
    assert present in found.note


@pytest.mark.parametrize(
    "other",
    [
        Machine("spark-2", known_as=("spark-2.local",)),
        Machine("spark-2", known_as=("spark-1.local", "spark-2.local")),  # the two have one host key
        Machine("spark-1", known_as=()),
    ],
)
def test_another_machine_is_not_taken_for_one_that_is_off(other):
    assert choose("spark-1.local", {"spark-2.local": LAN}, reachable(other)) == Choice(is_reached=False)


@pytest.mark.parametrize(
    ("error", "is_silent", "tries"),
    [("Connection timed out", True, 1), ("Connection timed out", False, 2), ("Permission denied", False, 1)],
)
def test_a_node_is_waited_for_in_full_only_if_it_is_slow_and_its_peers_hear_it(error, is_silent, tries):
    asked = []

    def ask(options):
        asked.append(options)
        raise route.Unreached(error)

    with pytest.raises(route.Unreached):
        route.briefly_first(ask, lambda: is_silent)
    assert [bool(options) for options in asked] == [True, False][:tries]
