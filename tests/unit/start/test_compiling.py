"""What is a sign of compiling, and how far signs extend a run's wait for a start."""

import os
from argparse import Namespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.measure import SilenceError
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import (
    compiling,
    kinds,
    rank_processes,
    readiness,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST

RANK = "VLLM::Worker_TP"


@pytest.fixture
def clock(monkeypatch):
    clock = Namespace(now=10.0**6)
    clock.time = clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (compiling, readiness):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("name", "ticks", "faults", "file", "loaded", "sign"),
    [
        ("ptxas-blackwell", 100, 0, None, False, True),
        ("cc1plus", 1, 0, None, False, True),
        ("ninja", 0, 0, None, False, False),
        (RANK, 200, 0, "release/cuda/a/b/kernel", False, True),
        (RANK, 200, 0, "release/.cache/flashinfer/moe.o", False, True),
        (RANK, 200, 0, "elsewhere/kernel.cubin", False, True),
        (RANK, 0, 0, "release/triton/kernel.cubin", False, False),
        (RANK, 200, 5, None, True, False),
        (RANK, 200, 0, "release/python/module.pyc", True, False),
        (RANK, 200, 0, "release/.cache/flashinfer/flashinfer_jit.log", True, False),
        (RANK, 200, 9000, None, True, True),
        (RANK, 200, 9000, None, False, False),
        (RANK, 1, 9000, None, True, False),
        ("vllm", 200, 9000, None, True, False),
    ],
)
def test_signs(monkeypatch, tmp_path, clock, name, ticks, faults, file, loaded, sign):
    running = [rank_processes.Process(7, "vllm-serve", name, "R", 500, 500)]
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    monkeypatch.setattr(rank_processes, "processes", lambda *_: list(running))
    monkeypatch.setattr(rank_processes, "threads", lambda process: [process])
    document = {"release": "release", "units": {"vllm-serve": {"env": {"TRITON_CACHE_DIR": f"{tmp_path}/elsewhere"}}}}
    meter = compiling.CompileDetector(FIRST)
    meter.loaded = loaded
    assert not meter.look(document)
    clock.sleep(2)
    running[0] = rank_processes.Process(7, "vllm-serve", name, "R", 500 + ticks, 500 + faults)
    if file:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
        os.utime(tmp_path / file, (clock.now - 1, clock.now - 1))
    assert meter.look(document) == sign
    clock.sleep(2)
    running[0] = rank_processes.Process(7, "vllm-serve", RANK, "R", 900, 500 + faults)
    assert not meter.look(document), "a rank that only spins"


def test_the_kernels_counters_are_read():
    def own():
        (main,) = [
            t
            for t in rank_processes.threads(rank_processes.Process(os.getpid(), "", "", "R", 0, 0))
            if t.pid == os.getpid()
        ]
        return main

    before = own()
    while own().ticks < before.ticks + 2:
        assert b"x" * 2**26
    assert own().faults > before.faults


@pytest.fixture
def start(monkeypatch, clock):
    """Follow a start as the controller does. Another node compiles until `compiles`; all times count from the start."""
    document = {"start_timeout": 3600, "leads": True, "nodes": ["a", "b"], "engine": "", "known_answer": None}
    began, shown = clock.now, set()
    monkeypatch.setattr(readiness.deployment, "read", lambda _: document)
    monkeypatch.setattr(readiness, "_require_alive", lambda *_: None)
    monkeypatch.setattr(readiness, "_log", lambda *_: [])
    monkeypatch.setattr(readiness, "_failure", lambda _, headline, *rest: NodeError(headline))
    monkeypatch.setattr(compiling.CompileDetector, "follow", lambda *_: lambda: None)
    monkeypatch.setattr(kinds, "engine", lambda _: Namespace(model="m"))
    monkeypatch.setattr(kinds, "note", lambda *_: None)

    def follow(compiles, healthy, answers):
        def identify(_, timeout, known):
            clock.sleep(max(0, min(timeout, began + answers - clock.now)))
            if clock.now < began + answers:
                raise SilenceError(0, "no token")
            return kinds.CHAT

        monkeypatch.setattr(kinds, "identify", identify)
        monkeypatch.setattr(readiness.api, "call", lambda _: (200 if clock.now >= began + healthy else 0, ""))
        watch, result = {"since": began, "restarts": {"vllm-serve": 0}}, {"finished": False, "next": {"course": {}}}
        while not result["finished"]:
            clock.sleep(0.5)
            ago = max(0, clock.now - began - compiles) if compiles else None
            result = readiness.wait(
                FIRST, ["vllm-serve"], watch, None, 8, [], readiness.WaitState(**result["next"]["course"]), ago
            )
            shown.add(result.get("progress"))
        return shown

    follow.seconds = lambda: clock.now - began
    return follow


@pytest.mark.parametrize(("compiles", "healthy", "answers"), [(7200, 9000, 9000), (2000, 100, 2100)])
def test_a_long_compile_is_waited_for_and_shown(start, compiles, healthy, answers):
    assert "Waiting for a rank that is compiling" in start(compiles, healthy, answers)


@pytest.mark.parametrize(
    ("compiles", "healthy", "ends", "words"),
    [
        (0, 10**6, 3600, r"within 3600 s \(spark_start_timeout\)\.$"),
        (1000, 10**6, 4600, r"not counting 1000 s for compiling\.$"),
        (10**6, 10**6, 18000, "14400 s for compiling, which is the most"),
        (0, 100, 700, "no token came for 60. s"),
        (1000, 100, 1600, "no token came for 150. s"),
    ],
)
def test_a_start_without_an_answer_ends(start, compiles, healthy, ends, words):
    with pytest.raises(NodeError, match=words):
        start(compiles, healthy, 10**6)
    assert ends <= start.seconds() < ends + 10
