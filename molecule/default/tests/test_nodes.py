import pytest


@pytest.mark.parametrize(("interface", "subnet"), [("enp1s0f0np0", 100), ("enP2p1s0f0np0", 101)])
def test_both_halves_of_the_cabled_port_are_addressed(host, interface, subnet):
    number = 9 + host.ansible.get_variables()["spark_node"]
    assert [found for found in host.interface(interface).addresses if "." in found] == [f"192.168.{subnet}.{number}"]
    assert host.file(f"/sys/class/net/{interface}/mtu").content_string.strip() == "9000"


def test_the_other_port_is_left_alone(host):
    assert not [address for address in host.interface("enp1s0f1np1").addresses if "." in address]


def test_files_with_secrets_are_closed(host):
    assert host.file("/etc/netplan/70-gb10-fabric.yaml").mode == 0o600
    for name in ("api-key", "ray-token", "secret-env.json"):
        secret = host.file(f"/etc/gb10/{name}")
        assert (secret.mode, secret.user, secret.group) == (0o640, "root", "gb10")


def test_units_run_unprivileged_with_the_planned_environment(host):
    number = host.ansible.get_variables()["spark_node"]
    for unit in ("ray-head", "vllm-serve") if number == 1 else ("ray-worker",):
        assert host.service(unit).is_running
        assert host.service(unit).is_enabled
        pid = host.check_output(f"systemctl show --value -p MainPID {unit}")
        assert host.file(f"/proc/{pid}/environ").user == "gb10"
        environment = host.file(f"/proc/{pid}/environ").content_string.split("\0")
        assert f"VLLM_HOST_IP=192.168.100.{9 + number}" in environment
        assert {"NCCL_SOCKET_IFNAME=enp1s0f0np0", "RAY_memory_usage_threshold=1.0"} <= set(environment)


def test_the_rank_maps_this_nodes_nccl_build(host):
    mapped = host.check_output("for p in $(pgrep -u gb10); do grep -ho '/.*libnccl.*' /proc/$p/maps; done | sort -u")
    assert len(mapped.splitlines()) == 1
    assert mapped.startswith("/opt/gb10/nccl/")


def test_all_nodes_have_one_lock_and_only_the_head_downloaded(lab, owner):
    assert len({owner.sh(node, "sha256sum /opt/gb10/current/requirements.txt") for node in lab.nodes}) == 1
    assert {request.client for request in lab.mirror.requests("^(?!/debian/)")} == {lab.address("spark1")}


def test_each_half_is_known_by_its_own_hardware_address(lab, owner):
    owner.sh("spark1", "ip neighbour flush all; ping -c1 192.168.100.11; ping -c1 192.168.101.11")
    for subnet, interface in ((100, "enp1s0f0np0"), (101, "enP2p1s0f0np0")):
        assert owner.sh("spark2", f"sysctl -n net.ipv4.conf.{interface}.arp_ignore") == "1"
        hardware = owner.sh("spark2", f"cat /sys/class/net/{interface}/address")
        assert hardware in owner.sh("spark1", f"ip neighbour show 192.168.{subnet}.11")
