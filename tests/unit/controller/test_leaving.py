import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving


def in_play(count=3, **given):
    hostvars = {f"spark{number}": {"spark_node": number} for number in range(1, count + 1)}
    task_vars = {"hostvars": hostvars, "inventory_hostname": "spark1", "groups": {"spark": list(hostvars)}, **given}
    return from_ansible.in_play(task_vars, lambda value: value, given.get("_gb10_removing", False))


def test_the_next_node_follows_a_head_that_leaves():
    settings = in_play(spark_remove="spark1", _gb10_removing=True)
    assert (settings.names, settings.head.name, settings.remove) == (["spark2", "spark3"], "spark2", "spark1")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"spark_remove": "spark1"}, "only remove_node.yml"),
        ({"_gb10_removing": True}, "Say which node"),
        ({"_gb10_removing": True, "spark_remove": "spark9"}, "has spark1, spark2, spark3"),
        ({"_gb10_removing": True, "spark_remove": "spark1", "count": 1}, "run uninstall.yml"),
    ],
)
def test_an_impossible_removal_is_refused(given, message):
    with pytest.raises(Refusal, match=message):
        in_play(**given)


@pytest.mark.parametrize(
    ("value", "accepted"),
    [(True, True), ("yes", True), ("True", True), (False, False), ("no", False), ("spark1", False), (None, False)],
)
def test_only_yes_confirms_an_uninstall(value, accepted):
    settings = in_play(spark_confirm=value)
    try:
        leaving.uninstall_question(settings).judge(settings.confirm)
    except Refusal:
        assert not accepted
    else:
        assert accepted


@pytest.mark.parametrize("answer", ["yes", "spark3", "", None])
def test_only_its_name_confirms_a_removal(answer):
    question = leaving.removal_question(in_play(spark_remove="spark2", _gb10_removing=True))
    with pytest.raises(Refusal, match="spark_confirm=spark2"):
        question.judge(answer)
