import subprocess
import sys

import pytest
from explain_samples import AFTERMATH, NCCL, NINJA, SERVING, START, chain, crash, told

DISK = "OSError: [Errno 28] No space left on device"
KERNEL = "RuntimeError: CUDA error: no kernel image is available"
GLOO = "RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] timed out"
PORT = "OSError: [Errno 98] Address already in use"


def test_consequences_alone_point_to_the_other_nodes():
    report = told(START + crash("TimeoutError: RPC call to sample_tokens timed out.") + AFTERMATH)
    assert (report["known"], report["status"]) == (False, "consequence")
    assert "other nodes" in report["fix"]


def test_an_error_on_another_node_beats_earlier_consequences():
    assert told(AFTERMATH, crash(DISK, at="10:30:00"))["source"] == "log1"


@pytest.mark.parametrize("known", [GLOO, KERNEL])
def test_an_unknown_error_before_a_known_one_is_not_hidden(known):
    first, second = crash(DISK), crash(known, at="10:00:40", process="Worker_TP1 pid=8")
    for report in (told(first + second), told(second, first), told(second + first)):
        assert (report["known"], report["first_error"], len(report["others"])) == (False, DISK, 1)


def test_a_peer_that_died_first_explains_gloo():
    report = told(
        "Mar 04 10:00:09 b systemd[1]: ray.service: Main process exited, code=killed, status=9/KILL\n", crash(GLOO)
    )
    assert (report["known"], report["source"]) == (False, "log0")


def test_an_unknown_error_long_before_is_only_mentioned():
    report = told(crash(DISK, at="07:00:00") + crash(KERNEL))
    assert (report["signature"], report["earlier"]["first_error"]) == ("no-kernel-image", DISK)


@pytest.mark.parametrize("passed", ["KeyError: 'tool'\n", NCCL + "NET/IB : rocep1s0f0:1 GID table changed\n"])
def test_what_the_server_survived_gives_way(passed):
    assert told(START + passed + SERVING + crash(DISK))["first_error"] == DISK


def test_a_chain_leads_to_its_first_exception():
    assert told(crash(chain(DISK, "RuntimeError: could not load")))["first_error"] == DISK


def test_rays_wrapper_leads_to_the_exception_inside():
    wrapped = 'ray.exceptions.RayTaskError(OSError): ray::Worker.run()\n  File "a.py", line 1, in f\n    g()\n'
    assert told(wrapped + DISK)["first_error"] == DISK


def test_a_compile_that_was_not_killed_shows_the_compilers_error():
    error = 'moe.cu(12): error: identifier "half3" is undefined'
    report = told(crash(NINJA.replace("{}", error)))
    assert (report["known"], report["first_error"]) == (False, error)


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: Error Internal",
        "ImportError: _C.abi3.so: undefined symbol: _Z9rms_normv",
        "ModuleNotFoundError: No module named 'triton_kernels'",
        "ptxas fatal   : Value 'sm_110a' is not defined for option 'gpu-name'",
        NCCL + "Call to ibv_modify_qp failed with 19 No such device",
        "safetensors_rust.SafetensorError: Error while deserializing header",
        "Fatal Python error: Segmentation fault",
        "NVRM: Xid (PCI:000f:01:00): 31, pid=9",
        "docker: Error response from daemon: unknown runtime",
        "AssertionError",
    ],
)
def test_near_misses_and_other_errors_are_unknown(line):
    report = told(f"{START}{line}\n{AFTERMATH}")
    assert (report["known"], report["first_error"]) == (False, line)


@pytest.mark.parametrize("group", [False, True])
def test_a_traceback_that_python_wrote(tmp_path, group):
    program = tmp_path / "fail.py"
    last = "raise ExceptionGroup('both', [found])" if group else "raise RuntimeError('gave up')"
    program.write_text(f"try:\n    {{'EADDRINUSE': 1}}['x']\nexcept KeyError as found:\n    {last}\n")
    assert told(subprocess.run([sys.executable, program], capture_output=True).stderr)["first_error"] == "KeyError: 'x'"


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("2026-03-04T11:00:00+02:00 a v[1]:", "2026-03-04T10:00:00.5Z"),
        ("1772618400.250000 a v[1]:", "2026-03-04T10:00:01+0000 b v[1]:"),
        ("Dec 31 23:59:59 a v[1]:", "Jan  1 00:00:01 b v[1]:"),
        ("ERROR 02-29 10:00:00 [a.py:1]", "2028-02-29 10:00:01,100\tERROR b.py:1 --"),
        ("[2026-03-04 10:00:00,100 E 1 1]", "ERROR 03-04 10:00:01 [a.py:1]"),
        ("INFO 03-04 10:00:00 [a.py:1] loading\n", "ERROR 03-04 10:00:01 [a.py:1]"),
    ],
)
def test_the_earliest_wins_across_logs_in_either_order(early, late):
    logs = [f"{early} {KERNEL}\n", f"{late} {PORT}\n"]
    assert [told(*order)["signature"] for order in (logs, logs[::-1])] == ["no-kernel-image"] * 2


def test_without_times_a_fault_beats_what_may_follow_from_it():
    assert told(GLOO, KERNEL)["source"] == "log1"
