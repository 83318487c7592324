"""Help, completion, and the settings that a run gets."""

import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from gb10 import configuration
from gb10.cli import main


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_each_command_is_listed_and_has_an_example_and_json(name):
    assert f"\n  {name} " in CliRunner().invoke(main, ["--help"]).stdout
    shown = CliRunner().invoke(main, [name, "--help"]).stdout
    assert f"gb10 {name}" in shown.partition("Example")[2]
    assert "--json" in shown


def test_help_imports_nothing_slow():
    code = "import sys; from gb10.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"ansible", "ansible_runner", "rich", "yaml"}.isdisjoint(loaded.splitlines()[-1].split())


def test_bash_completes_a_command():
    script = (
        'eval "$(gb10 completion bash)"; COMP_WORDS=(gb10 ro); COMP_CWORD=1; _gb10_completion gb10; echo $COMPREPLY'
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stdout == "rollback\n"


def test_the_owners_settings_win_and_host_keys_are_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"ANSIBLE_PIPELINING": "false"})
    bare = configuration.defaults(None)
    assert (bare["ANSIBLE_FORKS"], bare["ANSIBLE_HOST_KEY_CHECKING"]) == ("20", "true")
    assert "ServerAliveInterval" in bare["ANSIBLE_SSH_ARGS"]
    assert "ANSIBLE_PIPELINING" not in bare
    config = tmp_path / "ansible.cfg"
    config.write_text("[defaults]\nforks = 2\nhost_key_checking = no\n[ssh_connection]\nssh_args = -o ControlPath=%h\n")
    own = configuration.defaults(str(config))
    assert own.keys().isdisjoint({"ANSIBLE_FORKS", "ANSIBLE_SSH_ARGS"})
    assert own["ANSIBLE_HOST_KEY_CHECKING"] == "no"
