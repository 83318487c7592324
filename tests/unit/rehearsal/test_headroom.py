"""Staging beside a serving model."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, memory_limit, systemd
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths

GIB = 2**30


class Node:
    def __init__(self):
        self.units, self.commands, self.available = {}, [], 20 * GIB


@pytest.fixture
def node(monkeypatch, tmp_path):
    node = Node()
    for name in ("JOBS", "STATUS", "LOGS"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(systemd, "is_alive", node.units.__contains__)
    monkeypatch.setattr(systemd, "stop", lambda unit: node.units.pop(unit, None))
    monkeypatch.setattr(systemd, "spawn", lambda unit, _, properties: node.units.update({unit: properties}))
    monkeypatch.setattr(memory_limit, "run", node.commands.append)
    monkeypatch.setattr(memory_limit, "meminfo", lambda: {"MemTotal": 128 * GIB, "MemAvailable": node.available})
    monkeypatch.setattr(memory_limit, "_VMSTAT", tmp_path / "vmstat")
    memory_limit._VMSTAT.write_text("oom_kill 3\n")
    return node


def test_jobs_share_the_limit_that_the_first_one_found(node):
    jobs.start("model", {}, {})
    node.available = 3 * GIB
    jobs.start("nccl", {}, {})
    [command] = node.commands
    assert f"MemoryMax={16 * GIB}" in command
    assert [f"Slice={memory_limit.SLICE}" in properties for properties in node.units.values()] == [True, True]


def test_too_little_memory_stops_staging_but_not_the_fabric(node):
    node.available = 4 * GIB
    with pytest.raises(NodeError, match="too little memory"):
        jobs.start("model", {}, {})
    jobs.start("fabric", {}, {}, ["TimeoutStopSec=300"])
    assert node.units == {"gb10-job-fabric": ["TimeoutStopSec=300"]}


@pytest.mark.parametrize("kills", [3, 4])
@pytest.mark.parametrize("vanishes", [True, False])
def test_a_failure_is_blamed_on_memory_only_after_a_kill(node, kills, vanishes):
    def fail(job):
        raise NodeError("make failed")

    jobs.start("nccl", {}, {})
    memory_limit._VMSTAT.write_text(f"oom_kill {kills}\n")
    if not vanishes:
        jobs.execute("nccl", fail)
    node.units.clear()
    assert ("ran out of memory" in jobs.outcome("nccl")["error"]) == (kills == 4)


@pytest.mark.parametrize(("wanted", "gib", "expected"), [(20, 110, 20), (20, 14, 6), (4, 14, 4), (20, 1, 1)])
def test_compilers_fit_the_limit(wanted, gib, expected):
    assert memory_limit.compilers(wanted, gib * GIB, 2 * GIB) == expected
