from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import presets
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import report

from tests.unit.controller.clusters import inventory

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
def test_a_rollback_advises_only_edits_that_would_keep_it(given, earlier, advice):
    after = {"version": "0.30.0", "release": "r", "model": {"name": earlier}}
    assert advice in report.advice_after_rollback(after, replace(inventory().defaults, **given))
