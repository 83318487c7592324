"""Ansible's strategy: our plays set theirs, and a role in an owner's play refuses one that lets nodes run ahead."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]
KIND = {"maintenance_kind": "restart"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("playbooks/*.yml")), ids=lambda path: path.name)
def test_every_play_sets_its_strategy(path):
    plays = [entry for entry in yaml.safe_load(path.read_text()) if "ansible.builtin.import_playbook" not in entry]
    assert [play["name"] for play in plays if play.get("strategy") != "linear"] == []


def refusals(folder, plays, **env):
    """Run each play's roles on hosts whose inventory is faulty, so that none gets as far as a connection."""
    (folder / "hosts.yml").write_text("spark: {hosts: {one: {spark_node: 1}, two: {spark_node: 1}}}")
    told = {"debug": {"msg": "<{{ ansible_play_name }} {{ ansible_failed_result.msg.split()[:6] | join(' ') }}>"}}
    book = [
        {"name": name, "hosts": "spark", "gather_facts": False, **keywords}
        | {"tasks": [{"block": [{"import_role": {"name": f"gb10.cluster.{role}"}, "vars": KIND}], "rescue": [told]}]}
        for name, (role, keywords) in plays.items()
    ]
    (folder / "own.yml").write_text(json.dumps(book))
    command = [Path(sys.executable).with_name("ansible-playbook"), folder / "own.yml", "-i", folder / "hosts.yml"]
    env = os.environ | env | {"ANSIBLE_SSH_EXECUTABLE": "false"}
    done = subprocess.run(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    found = dict(re.findall(r"<(\w+) ([^>]+)>", done.stdout))
    assert found.keys() == plays.keys(), done.stdout + done.stderr
    return {name: text for name, text in found.items() if "strategy" in text}


def test_every_public_role_refuses_the_free_strategy_first_of_all(tmp_path):
    roles = sorted({path.name for path in ROOT.glob("roles/*")} - {"node_base", "rollout"})
    found = refusals(tmp_path, {role: (role, {}) for role in roles}, ANSIBLE_STRATEGY="free")
    assert found == dict.fromkeys(roles, "This play has the strategy free,")


def test_a_strategy_is_judged_by_what_it_is_built_on(tmp_path):
    for base in ("linear", "free"):
        (tmp_path / f"on_{base}.py").write_text(
            "from ansible.plugins.loader import strategy_loader\n"
            f"class StrategyModule(strategy_loader.get('{base}', class_only=True)): pass\n"
        )
    fit = ["linear", "ansible.builtin.linear", "ansible.legacy.linear", "on_linear", "{{ 'linear' }}"]
    unfit = ["host_pinned", "ansible.builtin.free", "on_free", "{{ 'free' }}"]
    plays = {re.sub(r"\W", "_", name): ("preflight", {"strategy": name}) for name in fit + unfit}
    found = refusals(tmp_path, plays, ANSIBLE_STRATEGY="free", ANSIBLE_STRATEGY_PLUGINS=str(tmp_path))
    assert list(found) == list(plays)[len(fit) :]
