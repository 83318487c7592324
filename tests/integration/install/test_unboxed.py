"""An owner who uses only `gb10`: init, up, no change, a change that is cut off, and the same change failing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from lab.owner import ROOT, environment, eventually
from lab.starts import Bare

CRASHING = json.dumps({"spark_env": {"FAKE_VLLM_FAULT": "crash", "FAKE_VLLM_START_SECONDS": "30"}})


@pytest.fixture
def home(tmp_path_factory):
    """A folder outside the checkout, so without its ansible.cfg."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def start(lab, home):
    def started(*arguments, **env):
        return subprocess.Popen(
            [Path(sys.executable).with_name("gb10"), *arguments],
            cwd=home,
            env=environment() | env,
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


def two_commands_lead_from_bare_nodes_to_an_answer(start, owner, lab, home):
    hosts = [f"owner@{lab.address('spark1')}", f"owner@{lab.address('spark2')}:22"]
    key, ssh = owner.get("ansible_ssh_private_key_file"), owner.get("ansible_ssh_common_args")
    model = owner.get("spark_model")
    out, _ = finish(start("init", *hosts, "--model", model, "--private-key", key, "--ssh-common-args", ssh))
    assert out.endswith("Next: gb10 up\n")
    given = yaml.safe_load(lab.hosts_file.read_text())["spark"]["vars"]
    mirror = {name: value for name, value in given.items() if name.startswith("spark_") and name != "spark_model"}
    (home / "sparks/group_vars").mkdir()
    (home / "sparks/group_vars/spark.yml").write_text(yaml.safe_dump(mirror))
    assert "spark1: nothing is deployed. Run `gb10 up`." in finish(start("status"), 1)[0]

    out, _ = finish(start("up"))
    for node in lab.nodes:
        for phase in ("Prepare", "Fabric", "Stage", "Services", "Start"):
            assert f"{node} {phase}: changed" in out
    assert f"is serving at http://{lab.address('spark1')}:8000/v1" in out
    assert "\x1b" not in out
    assert "Paris" in owner.ask()


def a_second_up_changes_nothing_in_few_tasks(start, owner, lab):
    before = owner.invocations()
    counting = {"ANSIBLE_CALLBACK_PLUGINS": f"{ROOT}/benchmarks/callbacks", "ANSIBLE_CALLBACKS_ENABLED": "remote_tasks"}
    out, err = finish(start("up", "--json", "-v", **counting))
    result = json.loads(out)
    assert (result["ok"], result["changed"]) == (True, 0)
    assert result["url"] == f"http://{lab.address('spark1')}:8000/v1"
    assert 0 < err.count("REMOTE TASK spark1") <= 30
    assert owner.sh("spark1", "cat /etc/gb10/api-key") not in out + err
    assert owner.invocations() == before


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


@pytest.mark.starts_from(Bare())
def test_the_command_alone_runs_a_cluster(lab, owner, home, start):
    two_commands_lead_from_bare_nodes_to_an_answer(start, owner, lab, home)
    a_second_up_changes_nothing_in_few_tasks(start, owner, lab)
    ctrl_c_leaves_nothing_on_the_controller(start, home)
    the_next_run_takes_over_and_tells_why_the_change_fails(start, owner)
