import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe_health
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import health_checks

PORT = {"state": "ACTIVE", "gbps": 200, "roce_v2": ["10.0.0.1"]}
UP = "mlx5_core 0000:01:00.0 enp1s0f0np0: Link up"
HEALTHY = {
    "cma": {"total": 128, "free": 100},
    "boot_options": [],
    "hotplug": True,
    "link_events": [{"seconds": 5, "text": "Cable removal"}, {"seconds": 9, "text": UP}, {"seconds": 900, "text": UP}],
    "rdma": {"rocep1s0f0": PORT, "rocep1s0f1": {"state": "DOWN", "gbps": 40, "roce_v2": []}},
    "module": {"loaded": "580.95.05", "installed": "580.95.05"},
    "next_kernel": {"release": "6.17.0-1", "pin": "0", "has_module": True},
    "load": [{"percent": 0, "mhz": 208, "watts": 4}],
    "foreign_processes": [],
    "journal_on_disk": True,
    "missing_tools": [],
    "units": {"vllm-serve": {"memlock": None, "signs": []}},
}


@pytest.fixture
def node(switched):
    facts = switched(1)["spark1"]
    facts["state"]["deployment"] = {"units": {"vllm-serve": {"env": {"NCCL_IB_HCA": "=rocep1s0f0"}}}}
    return facts


def judge(node, **changes):
    return list(health_checks.findings(FIRST, "spark1", node, {**HEALTHY, **changes}))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def load(*lines):
    return {"load": [observe_health.parse_load(line) for line in lines]}


@pytest.mark.parametrize(
    "changes", [{}, load("96, 2411, 60.1"), load("96, [N/A], [N/A]"), load(""), load("96, 750, 9", "96, 2400, 70")]
)
def test_harmless_signs_are_not_blamed(node, changes):
    assert [finding.status for finding in judge(node, **changes)] == ["ok"]


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"cma": {"total": 0, "free": 9}}, "fail", "kho=off"),
        ({"module": {"loaded": "580.95.05", "installed": "580.126.09"}}, "warn", "580.126.09"),
        ({"next_kernel": {"release": "7.0.0-2", "pin": "0", "has_module": False}}, "warn", "7.0.0-2"),
        ({"next_kernel": {"release": "7.0.0-2", "pin": "1>2", "has_module": False}}, "warn", "'1>2'"),
        (load("96, 750, 14.00"), "fail", "750 MHz"),
        (load("96, 2411, 20.00"), "warn", "collective"),
        ({"foreign_processes": [{"pid": 7, "name": "ollama"}]}, "warn", "ollama (pid 7)"),
        ({"rdma": {"rocep1s0f0": {**PORT, "state": "DOWN"}}}, "fail", "DOWN"),
        ({"rdma": {"rocep1s0f0": {**PORT, "gbps": 100}}}, "warn", "100 Gb/s"),
        ({"rdma": {"rocep1s0f0": {**PORT, "roce_v2": []}}}, "fail", "GID for 10.0.0.1"),
        ({"link_events": [{"seconds": 900, "text": UP}]}, "warn", "after boot"),
        ({"link_events": [*HEALTHY["link_events"], {"seconds": 800, "text": "Cable removal"}]}, "warn", "after boot"),
        ({"units": {"vllm-serve": {"memlock": 2**23, "signs": []}}}, "fail", "8.0 MiB"),
        ({"units": {"vllm-serve": {"memlock": None, "signs": ["Using network Socket"]}}}, "fail", "TCP"),
        ({"units": {"vllm-serve": {"memlock": None, "signs": ["GID table changed"]}}}, "fail", "network changed"),
        ({"journal_on_disk": False}, "warn", "Storage=persistent"),
        ({"missing_tools": ["Python.h"]}, "fail", "Python.h"),
    ],
)
def test_each_fault_is_named_once_with_a_remedy(node, changes, status, words):
    (finding,) = judge(node, **changes)
    assert (finding.status, finding.node, bool(finding.remedy)) == (status, "spark1", True)
    assert words in str(finding)


def test_planned_tcp_is_no_fallback(node):
    node["state"]["deployment"]["units"]["vllm-serve"]["env"]["NCCL_IB_DISABLE"] = "1"
    assert judge(node, units={"vllm-serve": {"memlock": None, "signs": ["Using network Socket"]}})[0].status == "ok"


def test_only_a_node_with_a_fabric_misses_its_adapter(node):
    node["network"].update(interfaces={}, netplan=None)
    assert judge(node)[0].status == "ok"
    node["network"]["netplan"] = "network: {}"
    assert "Cable removal" in judge(node)[0].message


def test_low_memory_and_a_full_disk(node):
    node["host"].update(memory_available=2**30, disks={kind: {"mount": "/", "free": 2**30} for kind in "ab"})
    assert [finding.check for finding in judge(node)] == ["memory", "disk"]


def test_rdma_ports_are_read_from_sysfs(tmp_path):
    files = {"state": "4: ACTIVE", "rate": "200 Gb/sec (2X NDR)"}
    mapped = "0000:0000:0000:0000:0000:ffff:0a00:000"
    gids = [("RoCE v2", "fe80::1"), ("IB/RoCE v1", mapped + "2"), ("RoCE v2", mapped + "1")]
    for index, (kind, gid) in enumerate(gids):
        files |= {f"gid_attrs/types/{index}": kind, f"gids/{index}": gid}
    write(tmp_path / "rocep1s0f0/ports/1", files)
    assert observe_health.rdma_ports(tmp_path) == {"rocep1s0f0": PORT}


def test_our_own_processes_are_not_foreign(tmp_path):
    for pid, unit in ((1, "vllm-serve"), (2, "other")):
        files = {"comm": "VLLM::EngineCor", "cmdline": "VLLM::EngineCore\0", "cgroup": f"0::/a.slice/{unit}.service"}
        write(tmp_path / str(pid), files)
    found = observe_health.foreign_processes(tmp_path, "1, VLLM::EngineCore\n3, ollama\n", ["vllm-serve"])
    assert found == [{"pid": 2, "name": "VLLM::EngineCore"}, {"pid": 3, "name": "ollama"}]


@pytest.mark.parametrize(("options", "status"), [([], "warn"), (["kho=off"], "ok")])
def test_a_kernel_with_a_known_fault_is_named_unless_its_option_is_set(node, options, status):
    node["host"]["kernel"] = "7.0.0-1019-nvidia"
    assert [finding.status for finding in judge(node, boot_options=options)] == [status]


def test_coloured_journal_lines_and_limits_are_read():
    line = json.dumps({"MESSAGE": list(b"\x1b[36mGID"), "__MONOTONIC_TIMESTAMP": "2500000"})
    assert observe_health.parse_journal(line + "\n") == [{"seconds": 2.5, "text": "\x1b[36mGID"}]
    assert observe_health.memlock("Max locked memory         8388608    unlimited    bytes") == 2**23
    assert observe_health.memlock("Max locked memory         unlimited  unlimited    bytes") is None
