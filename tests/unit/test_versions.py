"""The version that a node reports, and the refusal of an ansible-core that is too old."""

import io
import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import program_version
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, versions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import node_zipapp
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import merge_model_reports
from rich.console import Console

from gb10 import status_screen
from tests.unit.status.states import state

ROOT = Path(__file__).parents[2]
OURS = versions.of_collection()
CLUSTER = loading.load({f"spark{n}": {"spark_node": n, "spark_model": "a/b"} for n in (1, 2)})
SENTENCE = "gb10.cluster needs ansible-core 2.19 or newer, and "
# Give the installed ansible-core an older number, and take away a name that came with 2.19.
AS_OLDER = """
import runpy, sys
from ansible import release
release.__version__ = "2.18.19"
import ansible.cli.playbook, ansible.parsing.vault as vault
class Older(type(vault)):
    def __getattribute__(self, name):
        if name == "VaultSecretsContext" and "gb10" in sys._getframe(1).f_globals["__name__"]:
            raise AttributeError(name)
        return super().__getattribute__(name)
vault.__class__ = Older
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_node_tells_the_version_whose_program_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RUNTIME", tmp_path / "gb10-node")
    assert program_version.read() is None
    paths.RUNTIME.write_bytes(node_zipapp.build())
    assert program_version.read() == OURS != "0.1.0"
    with zipfile.ZipFile(paths.RUNTIME, "w") as earlier:
        earlier.writestr("__main__.py", "")
    assert program_version.read() == "0.1.0"
    paths.RUNTIME.write_bytes(node_zipapp.build()[:1000])
    assert program_version.read() is None


@pytest.mark.parametrize(
    ("found", "whole", "shown"),
    [
        ((OURS, OURS), OURS, f"gb10.cluster {OURS}"),
        (("0.1.0", "0.1.0"), "0.1.0", f"gb10.cluster 0.1.0 (this is {OURS})"),
        ((OURS, "0.1.0"), OURS, f"gb10.cluster {OURS} on spark1; 0.1.0 on spark2"),
        ((None, OURS), OURS, f"gb10.cluster {OURS}"),
        ((None, None), None, ""),
    ],
)
def test_status_shows_which_version_deployed_the_cluster(found, whole, shown):
    nodes = {
        name: {"models": {"": state(name)}, "deployed_by": version}
        for name, version in zip(CLUSTER.names, found, strict=True)
    }
    report = merge_model_reports.status(CLUSTER, nodes, {})
    assert (report["ok"], report["deployed_by"]) == (True, whole)
    assert tuple(node["deployed_by"] for node in report["nodes"].values()) == found
    status_screen.show(report, console := Console(file=io.StringIO(), width=80))
    assert console.file.getvalue().partition("Deployed by")[2].partition("\n")[0].strip() == shown


def test_the_packages_ask_for_the_ansible_core_that_the_code_demands():
    oldest = ".".join(map(str, versions.OLDEST_ANSIBLE))
    assert yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["requires_ansible"] == f">={oldest}.0"
    assert f"ansible-core>={oldest}" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.mark.parametrize(
    ("command", "has_our_cfg"),
    [
        (["ansible-playbook", "gb10.cluster._inventory"], True),
        (["ansible-playbook", "gb10.cluster._inventory"], False),
        (["gb10", "plan", "--json"], False),
    ],
)
def test_an_old_ansible_core_gets_a_sentence(tmp_path, command, has_our_cfg):
    (hosts := tmp_path / "hosts.yml").write_text("spark: {hosts: {spark1: {ansible_host: spark1.invalid}}}")
    env = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    env |= {"ANSIBLE_CONFIG": str(ROOT / "ansible.cfg")} if has_our_cfg else {}
    argv = [sys.executable, "-c", AS_OLDER, Path(sys.executable).with_name(command[0]), *command[1:], "-i", hosts]
    done = subprocess.run(argv, env=os.environ | env, cwd=tmp_path, input="", capture_output=True, text=True)
    assert done.returncode == 2
    assert SENTENCE in " ".join((done.stdout + done.stderr).split())
    assert "VaultSecretsContext" not in done.stdout + done.stderr
    assert "--json" not in command or json.loads(done.stdout)["error"].startswith(SENTENCE)
