from dataclasses import replace
from unittest.mock import Mock

import pytest
from ansible_collections.gb10.cluster.plugins.action import _rollout
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import presets
from clusters import inventory

UNDO = "To stay, undo the edit"


@pytest.mark.parametrize(
    ("given", "earlier", "advice"),
    [
        ({}, "org/old", 'To stay, set spark_vllm_version: "0.30.0" and spark_model: org/old.'),
        ({"recipe": "new.yaml"}, "org/old", UNDO),
        ({"runtime": "container"}, "org/old", UNDO),
        ({"vllm_source": {"ref": "main"}}, "org/old", UNDO),
        ({"vllm_lock": "lock.txt"}, "org/old", UNDO),
        ({}, presets.catalogue()["gemma-4-31b"].model, UNDO),
    ],
)
def test_a_rollback_advises_only_edits_that_would_keep_it(monkeypatch, given, earlier, advice):
    after = {"version": "0.30.0", "release": "r", "model": {"name": earlier}}
    state = {"intent": "rollback", "staging": False, "before": None, "after": after}
    ledger = Mock(state=state, entries=lambda *_: [], failures=lambda _: [], results=lambda *_: {})
    monkeypatch.setattr(_rollout, "Ledger", lambda _: ledger)
    monkeypatch.setattr(_rollout.from_ansible, "in_play", lambda *_: replace(inventory(), **given))
    action = Mock(_task=Mock(args={"decision": "report"}))
    assert advice in _rollout.ActionModule.decide(action, {})["report"]["text"]
