import pytest


@pytest.mark.parametrize(("interface", "subnet"), [("enp1s0f0np0", 100), ("enP2p1s0f0np0", 101)])
def test_both_halves_of_the_cabled_port_are_addressed(host, interface, subnet):
    number = 9 + host.ansible.get_variables()["spark_node"]
    assert host.interface(interface).addresses == [f"192.168.{subnet}.{number}"]
    assert host.file(f"/sys/class/net/{interface}/mtu").content_string.strip() == "9000"
