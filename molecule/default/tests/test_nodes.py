"""What each node has, in the pair and in the ring, before and after the upgrade."""

import json
import re

from lab.clients.scan import open_ports
from lab.layout import MANAGEMENT, PORTS


def number(host):
    return host.ansible.get_variables()["spark_node"]


def cabled_ports(host, lab):
    return [port for port in (0, 1) if f"spark{number(host)}:{port}" in lab.cables]


def addresses(host, interface):
    return [address for address in host.interface(interface).addresses if "." in address]


def test_both_halves_of_each_cabled_port_are_addressed_and_no_other(host, lab):
    for port, halves in enumerate(PORTS):
        for interface in halves:
            expected = (1, "9000") if port in cabled_ports(host, lab) else (0, "1500")
            mtu = host.file(f"/sys/class/net/{interface}/mtu").content_string.strip()
            assert (len(addresses(host, interface)), mtu) == expected


def test_the_first_cable_keeps_its_addresses(host):
    """It joins spark1's port 0 to spark2's port 1."""
    found = {address for halves in PORTS for interface in halves for address in addresses(host, interface)}
    expected = {f"192.168.{subnet}.{9 + number(host)}" for subnet in (100, 101) if number(host) < 3}
    assert {address for address in found if address.startswith(("192.168.100.", "192.168.101."))} == expected


def test_files_with_secrets_are_closed(host):
    assert host.file("/etc/netplan/70-gb10-fabric.yaml").mode == 0o600
    for name in ("api-key", "ray-token", "key-lineage.json", "secret-env.json", "owner.env", "deployment.json"):
        secret = host.file(f"/etc/gb10/{name}")
        assert (secret.mode, secret.user, secret.group) == (0o640, "root", "gb10")


def test_units_run_unprivileged_with_the_planned_environment(host, lab):
    """The ranks of a pair meet over the cable, and those of a ring over the LAN."""
    interface = PORTS[cabled_ports(host, lab)[0]][0] if len(lab.nodes) == 2 else MANAGEMENT
    for unit in ("ray-head", "vllm-serve") if number(host) == 1 else ("ray-worker",):
        assert host.service(unit).is_running
        assert host.service(unit).is_enabled
        pid = host.check_output(f"systemctl show --value -p MainPID {unit}")
        assert host.file(f"/proc/{pid}/environ").user == "gb10"
        environment = host.file(f"/proc/{pid}/environ").content_string.split("\0")
        assert f"VLLM_HOST_IP={addresses(host, interface)[0]}" in environment
        assert {f"NCCL_SOCKET_IFNAME={interface}", "RAY_memory_usage_threshold=1.0"} <= set(environment)
        assert {"FLASHINFER_NO_DOWNLOAD=1", "VLLM_HAS_FLASHINFER_CUBIN=1"} <= set(environment)


def test_each_unit_names_a_file_with_its_variables_and_its_command(host):
    for unit, word in (
        (("ray-head", "--head"), ("vllm-serve", "serve")) if number(host) == 1 else [("ray-worker", "start")]
    ):
        assert f"EnvironmentFile=-/etc/gb10/{unit}.env" in host.check_output(f"systemctl cat {unit}")
        file = host.file(f"/etc/gb10/{unit}.env")
        lines = file.content_string.splitlines()
        assert (file.mode, f"#   {word}" in lines) == (0o644, True)
        pid = host.check_output(f"systemctl show --value -p MainPID {unit}")
        environment = host.file(f"/proc/{pid}/environ").content_string.split("\0")
        assert {line for line in lines if line and not line.startswith("#")} <= set(environment)


def test_vllm_is_told_not_to_hand_the_leads_variables_to_the_workers(owner):
    lead = owner.deployment("spark1")["units"]["vllm-serve"]["env"]
    worker = owner.deployment("spark2")["units"]["ray-worker"]["env"]
    kept = set(json.loads(owner.sh("spark1", f"cat {lead['HOME']}/.config/vllm/ray_non_carry_over_env_vars.json")))
    assert {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "MAX_JOBS", "VLLM_API_KEY"} <= kept
    assert kept - worker.keys() == {"VLLM_API_KEY"}


def test_the_rank_maps_this_nodes_nccl_build(host):
    mapped = host.check_output("for p in $(pgrep -u gb10); do grep -ho '/.*libnccl.*' /proc/$p/maps; done | sort -u")
    assert len(mapped.splitlines()) == 1
    assert mapped.startswith("/opt/gb10/nccl/")


def test_the_inventorys_version_runs(host):
    version = host.ansible.get_variables()["spark_vllm_version"]
    assert host.file("/opt/gb10/current").linked_to.startswith(f"/opt/gb10/releases/{version}-")
    assert set(re.findall(r"/opt/gb10/releases/([\d.]+)-", host.check_output("ps -u gb10 -ww -o args"))) == {version}


def test_every_process_of_a_rank_is_confined_and_goes_before_the_rest(host):
    for pid in host.check_output("pgrep -u gb10 -f /opt/gb10/releases").split():
        status = host.check_output(f"cat /proc/{pid}/status").splitlines()
        assert {"NoNewPrivs:\t1", "CapBnd:\t0000000000000000", "Seccomp:\t2"} <= set(status)
        assert int(host.check_output(f"cat /proc/{pid}/oom_score_adj")) >= 800
    for unit in ("ssh", "gb10-watchdog", "gb10-metrics", *(["gb10-gateway"] if number(host) == 1 else [])):
        assert int(host.check_output(f"cat /proc/$(systemctl show --value -p MainPID {unit})/oom_score_adj")) <= 0
    assert host.check_output("ls /var/log/journal/*/system.journal")


def test_the_gateway_runs_on_the_head_only_and_as_a_user_of_its_own(host):
    processes = [line.split(None, 1) for line in host.check_output("ps -e -o user:20=,comm=").splitlines()]
    is_head = number(host) == 1
    assert {user for user, name in processes if name == "haproxy"} == ({"gb10-gateway"} if is_head else set())
    assert host.file("/etc/gb10/gateway").exists == is_head


def test_the_lan_finds_only_ssh_and_the_gateway(host, lab):
    listening = {int(line.split()[3].rpartition(":")[2]) for line in host.check_output("ss -Hltn").splitlines()}
    expected = {22, 8000} if number(host) == 1 else {22}
    assert listening > expected
    assert open_ports(lab, lab.address(f"spark{number(host)}"), listening) == expected


def test_the_endpoint_answers_only_with_its_key(lab, owner):
    endpoint = json.loads(owner.gb10("endpoint", "--json").output)
    assert endpoint["url"] == f"http://{lab.address('spark1')}:8000/v1"
    assert endpoint["model"] == "lab/tiny-chat"
    status = ["curl", "-s", "-o/dev/null", "-w%{http_code}", f"{endpoint['url']}/models"]
    assert lab.exec("lan", *status).stdout == "401"
    assert lab.exec("lan", *status, "-H@-", stdin=f"Authorization: Bearer {endpoint['api_key']}").stdout == "200"
    assert "Paris" in owner.ask()


def test_the_model_spans_all_nodes(lab, owner):
    split = {2: "--pipeline-parallel-size=2", 3: "--tensor-parallel-size=3"}[len(lab.nodes)]
    assert split in owner.sh("spark1", "ps -u gb10 -ww -o args")


def test_all_nodes_have_one_lock_and_only_the_head_downloaded(lab, owner):
    assert len({owner.sh(node, "sha256sum /opt/gb10/current/requirements.txt") for node in lab.nodes}) == 1
    assert {request.client for request in lab.mirror.requests("^(?!/debian/)")} == {lab.address("spark1")}
