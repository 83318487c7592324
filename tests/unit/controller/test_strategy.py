"""Ansible's strategy: our plays set theirs, and a role in an owner's play refuses one that lets nodes run ahead."""

from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("path", sorted(ROOT.glob("playbooks/*.yml")), ids=lambda path: path.name)
def test_every_play_sets_its_strategy(path):
    plays = [entry for entry in yaml.safe_load(path.read_text()) if "ansible.builtin.import_playbook" not in entry]
    assert [play["name"] for play in plays if play.get("strategy") != "linear"] == []
