import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import memory_holders, observe_host
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.memory_holders import Holder
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import memory_wait
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import host_checks, offline_facts, plan
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import health_checks, probe_report

GIB = 2**30
OLLAMA = Holder(7, "ollama", "root", "container 0123456789ab", 60 * GIB, True)
LEFTOVER = Holder(8, "VLLM::Worker", "gb10", "vllm-serve.service", 0, True)


def inventory(**variables):
    return loading.load({f"spark{n}": {"spark_node": n, **variables} for n in (1, 2)})


@pytest.fixture
def node(monkeypatch):
    """A node of 120 GiB whose free GiB and holders are functions of a clock that only sleeping moves."""

    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def make(free, holders=lambda now: []):
        clock = Clock()
        monkeypatch.setattr(memory_wait, "time", clock)
        monkeypatch.setattr(
            memory_wait, "meminfo", lambda: {"MemTotal": 120 * GIB, "MemAvailable": free(clock.now) * GIB}
        )
        monkeypatch.setattr(memory_holders, "compute_apps", str)
        monkeypatch.setattr(memory_holders, "find", lambda apps: holders(clock.now))
        return clock

    return make


def test_a_foreign_process_that_leaves_room_delays_nothing(node, capsys):
    clock = node(lambda now: 55, lambda now: [OLLAMA])
    memory_wait.wait(FIRST, 0.3)
    assert (clock.now, capsys.readouterr().out) == (0.25, "")


def test_it_waits_until_the_memory_has_stopped_coming_back(node, capsys):
    clock = node(lambda now: min(20 + 5 * int(now), 115))
    memory_wait.wait(FIRST, 0.75)
    assert clock.now == 20.25
    assert capsys.readouterr().out.splitlines() == [
        "Waiting for memory: 20.0 GiB is free, 90.0 GiB is needed",
        "Waiting for the memory that is still coming back",
    ]


@pytest.mark.parametrize(("lives", "waited"), [(9, 9.25), (999, 120.25)])
def test_a_leftover_delays_a_start_that_fits_but_does_not_prevent_it(node, capsys, lives, waited):
    clock = node(lambda now: 100, lambda now: [LEFTOVER] * (now < lives))
    memory_wait.wait(FIRST, 0.75)
    assert clock.now == waited
    assert "the last server to end: VLLM::Worker (process 8 of gb10, vllm-serve.service" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("free", "holders", "ending"),
    [
        (58, [OLLAMA], r"ollama \(process 7 of root, container 0123456789ab, 60.0 GiB\).* to 0.4 or less\.$"),
        (5, [], r"No large process holds the rest. Empty /dev/shm or reboot the node\.$"),
    ],
)
def test_a_lasting_shortage_names_the_holder_and_the_fraction_that_fits(node, free, holders, ending):
    node(lambda now: free, lambda now: holders)
    with pytest.raises(NodeError, match=f"within 120 s.*{ending}"):
        memory_wait.wait(FIRST, 0.75)


def test_holders_are_read_from_proc_and_nvidia_smi(tmp_path):
    for pid, name, state, kib, group in [
        (1, "small", "S", 100, "/init.scope"),
        (2, "python3", "S", 2**20, f"/system.slice/docker-{'ab' * 32}.scope"),
        (3, "VLLM::Engine\x1b", "D", 0, "/user.slice/user@1000.service/app.slice/mine.service"),
        (4, "VLLM::Dead", "Z", 0, "/"),
        (5, "Xorg", "S", 0, "/system.slice/gdm.service"),
    ]:
        (folder := tmp_path / str(pid)).mkdir()
        uid = 0 if pid != 2 else 1234567
        (folder / "status").write_text(
            f"Name:\t{name}\nState:\t{state}\nUid:\t{uid}\t0\nRssAnon:\t{kib} kB\nThreads:\t1\n"
        )
        (folder / "cgroup").write_text(f"0::{group}\n")
    (tmp_path / "6").mkdir()  # it has just ended
    assert list(map(str, memory_holders.find("2, 2048\n5, [N/A]\n6, 10\n", tmp_path))) == [
        "python3 (process 2 of user 1234567, container abababababab, 3.0 GiB)",
        "VLLM::Engine? (process 3 of root, mine.service, on the GPU)",
        "Xorg (process 5 of root, gdm.service, on the GPU)",
    ]


def test_preflight_names_the_holders_too():
    facts = offline_facts.facts(inventory())["spark1"]
    facts["host"].update(memory_available=58 * GIB, memory_holders=str(OLLAMA))
    [finding] = host_checks.service("spark1", facts, 0.75)
    assert str(OLLAMA) in finding.message
    assert "0.39 or less" in finding.remedy


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [None, 0.75, 0.75]),
        ({"spark_executor": "native", "spark_vllm_args": {"gpu-memory-utilization": 0.6}}, [0.6, 0.6]),
        ({"spark_skip_checks": ["memory"]}, [None, None, None]),
    ],
)
def test_every_rank_waits_unless_the_check_is_waived(variables, expected):
    cluster = inventory(**variables)
    made = plan.make(cluster, offline_facts.facts(cluster), lock_files.read_locks(cluster))
    units = [unit for node in made.first.nodes.values() for unit in node.deployment["units"].values()]
    assert [unit["needs"].get("memory") for unit in units] == expected


@pytest.mark.parametrize(("limit", "status"), [(None, "fail"), (2200, "fail"), (800, "ok")])
def test_a_cap_is_not_a_stuck_clock_and_does_not_hide_one(limit, status):
    assert probe_report.judge("clock", {"state": "done", "mhz": 780}, limit)[0] == status
    health = {"load": [{"percent": 96, "mhz": 780, "watts": 20}], "foreign_processes": []}
    found = health_checks._gpu({"host": {"clock_limit": limit}}, health)
    assert [finding.status for finding in found] == ([] if status == "ok" else ["fail"])


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("ExecStart=nvidia-smi -lgc 200,800", 800),
        ("ExecStart=/usr/bin/nvidia-smi -i 0 --lock-gpu-clocks=750", 750),
        ("#ExecStart=nvidia-smi -lgc 0,800", None),
    ],
)
def test_the_cap_of_any_enabled_unit_is_found(tmp_path, line, limit):
    (tmp_path / "multi-user.target.wants").mkdir()
    (tmp_path / "multi-user.target.wants/cap.service").write_text(f"[Service]\r\n{line}\r\n")
    assert observe_host.clock_limit(tmp_path) == limit
