"""Which models serve, after `gb10 use` on any controller, an edit of spark_serve, or a run that did not finish."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.inventory import inventory_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import recall
from team import CHAT, CODER, EMBED, team

DECLARED, CHOSEN = ["chat", "embed"], ["coder", "embed"]
# As 7f58969 wrote it.
FILE = """# Written by `gb10 use`. It holds until spark_serve changes, or until you delete this file.
format: 1
serve: [coder, embed]
instead_of: [chat, embed]
"""


class Cluster:
    def __init__(self):
        self.decisions, self.notes = decisions.none(), ""

    def run(self, routed=(), succeeds=True, serve=DECLARED, **variables):
        """Return the models that a run would serve, and store what it decides."""
        inventory_files.forget()
        settings = team({"chat": CHAT, "coder": CODER, "embed": EMBED}, serve=serve, **variables)
        answer = {"decisions": self.decisions, "members": settings.names, "routed": routed}
        settings = recall.apply(settings, recall.Answers(dict.fromkeys(settings.names, answer)), "someone")
        self.decisions = settings.memory.with_values(settings.memory.afterwards if succeeds else {})
        self.notes = " ".join(map(str, settings.notes))
        return [view.name for view in settings.models if view.serves]


@pytest.fixture
def cluster():
    return Cluster()


def test_a_choice_holds_for_every_later_run_and_ends_with_the_inventorys_own(cluster):
    assert (cluster.run(use=CHOSEN), cluster.run(), cluster.run(serve=DECLARED[::-1])) == (CHOSEN, CHOSEN, CHOSEN)
    assert (cluster.run(use=DECLARED), decisions.value(cluster.decisions, decisions.SERVE)) == (DECLARED, None)


def test_undoing_an_edit_of_spark_serve_does_not_bring_the_choice_back(cluster):
    cluster.run(use=CHOSEN)
    assert (cluster.run(serve=["chat"]), "spark_serve has changed since" in cluster.notes) == (["chat"], True)
    assert (cluster.run(), cluster.notes) == (DECLARED, "")


@pytest.mark.parametrize("how", [{"succeeds": False}, {"only": ["embed"]}])
def test_an_edit_that_was_not_carried_out_leaves_the_choice(cluster, how):
    cluster.run(use=CHOSEN)
    cluster.run(serve=["chat"], **how)
    assert cluster.run() == CHOSEN


@pytest.mark.parametrize(
    ("before", "routed", "serves"),
    [
        (DECLARED, CHOSEN, CHOSEN),
        (DECLARED, DECLARED, DECLARED),
        (DECLARED, ["embed"], DECLARED),
        (["chat"], ["coder"], ["chat"]),
    ],
)
def test_an_unfinished_choice_holds_only_if_its_models_have_come_to_serve(cluster, before, routed, serves):
    cluster.run(use=before)
    cluster.run(use=CHOSEN, succeeds=False)
    assert (cluster.run(routed), "its choice is dropped" in cluster.notes) == (serves, serves != CHOSEN)
    assert (cluster.run(), cluster.notes) == (serves, "")


def test_serving_txt_is_taken_over_once(cluster, tmp_path):
    (tmp_path / "hosts.yml").touch()
    (tmp_path / "serving.txt").write_text(FILE, "utf-8-sig", newline="\r\n")
    assert (cluster.run(sources=[str(tmp_path / "hosts.yml")]), cluster.run()) == (CHOSEN, CHOSEN)
    cluster.run(use=DECLARED)
    assert cluster.run(sources=[str(tmp_path)]) == DECLARED


@pytest.mark.parametrize("text", ["", "coder", "format: 1\nserve: [", "format: 2\nserve: [a]\ninstead_of: null"])
def test_a_damaged_serving_txt_is_not_passed_over(cluster, tmp_path, text):
    (tmp_path / "serving.txt").write_text(text)
    with pytest.raises(Refusal, match="Delete it"):
        cluster.run(sources=[str(tmp_path)])
