"""The question before a run drops nodes from a serving cluster."""

from unittest.mock import Mock

import pytest
from ansible.errors import AnsiblePromptNoninteractive
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import asking
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving
from clusters import inventory

QUESTION = leaving.drop_question(["spark3"], ["spark1", "spark2"])


@pytest.fixture
def display(monkeypatch):
    monkeypatch.delenv("AWX_ISOLATED_DATA_DIR", raising=False)
    monkeypatch.setattr(asking, "Display", made := Mock())
    return made()


def drop(task_vars=None, check=False, **variables):
    return asking.before_dropping(QUESTION, inventory(**variables), task_vars or {}, check)


@pytest.mark.parametrize("answer", [b"yes\r", AnsiblePromptNoninteractive("no terminal")])
def test_it_goes_on_after_a_yes_and_with_nobody_to_ask(display, answer):
    display.prompt_until.side_effect = [answer]
    assert drop() == {}
    assert "drops spark3" in display.warning.call_args[0][0]


@pytest.mark.parametrize("answer", [b"no", b"", b"spark3"])
def test_any_other_answer_ends_the_run(display, answer):
    display.prompt_until.return_value = answer
    with pytest.raises(Refusal, match="nothing was changed"):
        drop()


def test_nobody_is_asked_who_has_answered_or_cannot(display, monkeypatch):
    assert drop(spark_confirm=True) == drop(check=True) == {}
    assert drop({leaving.ASKS_ITSELF: True})["question"] == QUESTION.consequence
    with pytest.raises(Refusal, match="nothing was changed"):
        drop(spark_confirm=False)
    monkeypatch.setenv("AWX_ISOLATED_DATA_DIR", "artifacts")
    assert drop() == {}
    display.prompt_until.assert_not_called()


@pytest.mark.parametrize(
    ("running", "earlier", "asks"),
    [(True, "ab", True), (True, "abc", False), (True, "abcd", False), (False, "a", False)],
)
def test_a_rollback_asks_only_if_a_running_cluster_shrinks(running, earlier, asks):
    surveys = {name: {"running": running, "document": {"cluster": list("abc"), "nodes": [name]}} for name in "abc"}
    question = leaving.rollback_question(surveys, {"cluster": list(earlier)})
    assert bool(question) == asks
    assert not asks or "drops c from" in question.consequence
