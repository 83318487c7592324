"""`gb10 up` from outside the checkout: a change that is cut off, and the same change failing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from lab.owner import environment, eventually

CRASHING = json.dumps({"spark_env": {"FAKE_VLLM_FAULT": "crash", "FAKE_VLLM_START_SECONDS": "30"}})


@pytest.fixture
def home(tmp_path_factory):
    """A folder outside the checkout, so without its ansible.cfg."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(lab, home):
    def started(*arguments):
        return subprocess.Popen(
            [Path(sys.executable).with_name("gb10"), *arguments, "-i", lab.inventory],
            cwd=home,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    return started


def finish(process, status=0):
    out, err = process.communicate()
    print(out, err)
    assert process.returncode == status
    return out, err


def processes_in(folder):
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "cwd").readlink() == folder:
                found[entry.name] = (entry / "cmdline").read_text()
    return found


def ctrl_c_leaves_nothing_on_the_controller(start, home):
    process = start("up", "-e", CRASHING)
    assert any("Start: starting the engine" in line for line in process.stdout)
    assert any("ansible-playbook" in command for command in processes_in(home).values())
    os.killpg(process.pid, signal.SIGINT)
    _, err = finish(process, 130)
    assert "A replica may be stopped" in err
    assert "Traceback" not in err
    eventually(lambda: not any("ansible" in command for command in processes_in(home).values()), 10)


def the_next_run_takes_over_and_tells_why_the_change_fails(start, owner):
    out, err = finish(start("up", "-e", CRASHING.replace("30", "0")), 1)
    assert "spark1 Return: changed" in out
    for words in ("- spark1: vllm-serve ended", "The first error: ", "Every node is back on", "\nNext:  "):
        assert words in err
    assert len(err.splitlines()) < 30
    assert "Paris" in owner.ask()


def test_ctrl_c_leaves_nothing_on_the_controller(home, start):
    ctrl_c_leaves_nothing_on_the_controller(start, home)


@pytest.mark.rare
def test_the_next_run_takes_over_and_undoes_the_change(owner, home, start):
    ctrl_c_leaves_nothing_on_the_controller(start, home)
    the_next_run_takes_over_and_tells_why_the_change_fails(start, owner)
