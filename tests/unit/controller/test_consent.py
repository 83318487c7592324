"""The question before a run with losses."""

from unittest.mock import Mock

import pytest
from ansible.errors import AnsiblePromptNoninteractive
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.losses import Loss
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import asking
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving
from clusters import inventory

NODE, ONE_KEY = Loss("nodes", "drops spark3"), Loss("keys", "deletes laptop", needs_consent=False)


@pytest.fixture
def display(monkeypatch):
    monkeypatch.delenv("AWX_ISOLATED_DATA_DIR", raising=False)
    monkeypatch.setattr(asking, "Display", made := Mock())
    made().prompt_until.side_effect = AnsiblePromptNoninteractive("no terminal")
    return made()


def run(*losses, caller="", check=False, **variables):
    settings = inventory(**variables)
    return asking.confirm(leaving.loss_question(losses, settings), settings, caller, check)


def test_every_loss_is_named_and_a_yes_goes_on(display):
    display.prompt_until.side_effect = [b"yes\r"]
    assert run(NODE, ONE_KEY) == {}
    assert display.warning.call_args[0][0] == "This run drops spark3.\nThis run deletes laptop."


@pytest.mark.parametrize("loss", [NODE, ONE_KEY])
@pytest.mark.parametrize("answer", [b"no", b"", b"spark3"])
def test_any_other_answer_ends_the_run(display, answer, loss):
    display.prompt_until.side_effect = [answer]
    with pytest.raises(Refusal, match="nothing was changed"):
        run(loss)


@pytest.mark.parametrize("under_ansible_runner", [False, True])
def test_with_nobody_to_ask_only_a_revocation_goes_on(display, monkeypatch, under_ansible_runner):
    if under_ansible_runner:
        monkeypatch.setenv("AWX_ISOLATED_DATA_DIR", "artifacts")
    assert run(ONE_KEY) == {}
    for losses in ([NODE], [ONE_KEY, NODE]):
        with pytest.raises(Refusal, match=r"(?s)no terminal.*drops spark3.*-e spark_confirm=yes"):
            run(*losses)
    assert display.prompt_until.called != under_ansible_runner


def test_nobody_is_asked_who_has_answered(display):
    assert run(NODE, spark_confirm=True) == run(NODE, check=True) == run(NODE, caller="confirms") == {}
    assert run(NODE, caller="asks")["question"] == "This run drops spark3."
    with pytest.raises(Refusal, match="nothing was changed"):
        run(ONE_KEY, caller="confirms", spark_confirm=False)
    display.prompt_until.assert_not_called()


def test_the_name_that_confirms_a_removal_confirms_nothing_else(display):
    with pytest.raises(Refusal, match="no terminal"):
        run(NODE, spark_confirm="spark2")


@pytest.mark.parametrize(
    ("running", "earlier", "asks"),
    [(True, "ab", True), (True, "abc", False), (True, "abcd", False), (False, "a", False)],
)
def test_a_rollback_asks_only_if_a_running_cluster_shrinks(running, earlier, asks):
    surveys = {name: {"running": running, "document": {"cluster": list("abc"), "nodes": [name]}} for name in "abc"}
    question = leaving.rollback_question(surveys, list(earlier))
    assert bool(question) == asks
    assert not asks or (question.needs_answer and "drops c from" in question.consequence)
