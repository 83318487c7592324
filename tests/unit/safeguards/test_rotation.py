import os
from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import credentials, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions, paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, settings
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import keys

FILES = {"api_key": "api-key", "engine_key": "engine-key", "ray_token": "ray-token"}


class Nodes:
    """Nodes whose /etc/gb10 are folders. `clusters` has the nodes of each one's deployment."""

    def __init__(self, root, monkeypatch):
        self.root, self.patch, self.clusters, self.runs = root, monkeypatch, {}, 0
        self.decisions, self.remembers = decisions.none(), False  # as nodes that an earlier release has set up
        monkeypatch.setattr(credentials, "write_bytes", lambda path, data, *_: store.write_bytes(path, data))

    def on(self, node):
        (folder := self.root / node).mkdir(exist_ok=True)
        self.patch.setattr(credentials, "_FILES", {name: folder / file for name, file in FILES.items()})
        self.patch.setattr(paths, "SECRET_ENV", folder / "env.json")
        self.patch.setattr(paths, "KEY_LINEAGE", folder / "lineage.json")
        return folder

    def run(self, names, running=(), check_mode=False, reaches=None, deploys=True, **variables):
        self.runs += 1
        cluster = loading.load({name: {"spark_node": n, **variables} for n, name in enumerate(names, 1)})
        cluster = replace(cluster, memory=settings.Memory(self.decisions))
        found, facts = {}, {}
        for name in names:
            self.on(name)
            facts[name] = {"setup": {"keys_id": credentials.unchanged_keys_id(keys.of_inventory(cluster))}}
            found[name] = {
                "held": credentials.held(),
                "cluster": self.clusters.get(name, []),
                "fresh": dict.fromkeys(FILES, f"of-run-{self.runs}."),
                "rotate": credentials.to_rotate(),
                "running": running,
            }
        departed = sorted({node for has in found.values() for node in has["cluster"]} - set(names))
        chosen = keys.choose(cluster, found, departed)
        self.changed = False
        for name in reaches or names:
            self.on(name)
            self.changed |= bool(credentials.write(chosen.for_nodes(), check_mode))
        self.is_skipped = keys.are_settled(cluster, facts, departed)
        if self.remembers and not (check_mode or chosen.refusal):
            self.decisions = cluster.memory.with_values(keys.decided(cluster, chosen, found))
        assert not (self.is_skipped and (self.changed or chosen.news()))  # a run would skip work that is due
        self.clusters |= {name: list(names) for name in names if deploys}
        return "\n".join(chosen.news())

    def have(self, name, nodes="abc"):
        [value] = {(self.root / node / FILES[name]).read_text() for node in nodes}
        return value

    def ask(self, node, name):
        (self.root / node / f"{FILES[name]}.rotate").touch()

    def forget_ages(self):
        for record in self.root.glob("*/lineage.json"):
            record.unlink()

    def date(self, node, seconds):
        for path in (self.root / node).iterdir():
            os.utime(path, (seconds, seconds))


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    nodes = Nodes(tmp_path, monkeypatch)
    assert nodes.run("abc") == ""
    return nodes


@pytest.mark.parametrize(
    ("name", "running"), [("api_key", ["vllm-serve"]), ("ray_token", ["vllm-serve"]), ("engine_key", [])]
)
def test_a_request_changes_that_secret_once_and_the_run_says_so(nodes, name, running):
    nodes.ask("a", name)
    nodes.run("abc", running, check_mode=True)
    assert nodes.have(name) == "of-run-1."
    assert f"changes, because {FILES[name]}.rotate on a" in nodes.run("abc", running)
    assert (nodes.run("abc", running), nodes.changed) == ("", False)
    assert {each: nodes.have(each) for each in FILES} == dict.fromkeys(FILES, "of-run-1.") | {name: "of-run-3."}


def test_the_engine_key_does_not_change_under_a_running_replica(nodes):
    for name in ("engine_key", "api_key"):
        nodes.ask("a", name)
    with pytest.raises(NodeError, match=r"Run stop\.yml"):
        nodes.run("abc", ["vllm-serve"])
    assert nodes.have("api_key") == "of-run-1."
    nodes.run("abc")
    assert (nodes.have("api_key"), nodes.have("engine_key")) == ("of-run-3.", "of-run-3.")


@pytest.mark.parametrize("staying", ["b", "bc"])
@pytest.mark.parametrize("forgetful", ["never", "before", "after"])
@pytest.mark.parametrize("remembers", [False, True])
def test_a_head_that_missed_a_change_gets_the_newer_keys_whatever_its_clock_says(nodes, staying, forgetful, remembers):
    nodes.remembers = remembers
    if forgetful == "before":
        nodes.forget_ages()
    nodes.ask("b", "api_key")
    assert "Ray's token changes, because the cluster goes on without a" in nodes.run(staying)
    if forgetful == "after":
        nodes.forget_ages()
    nodes.date("a", 2**32)
    news = nodes.run("abc")
    assert (nodes.have("api_key"), nodes.have("ray_token")) == ("of-run-2.", "of-run-2.")
    assert "The API key on a" in news
    assert "changes" not in news


def test_keys_that_all_nodes_agree_on_are_not_read_again(nodes):
    nodes.remembers = True
    nodes.run("abc")
    assert not nodes.is_skipped
    nodes.run("abc")
    assert nodes.is_skipped
    nodes.run("abc", spark_api_key="the-owners-own-key")
    assert not nodes.is_skipped


def test_a_revoked_key_does_not_return_with_the_only_node_that_has_any(nodes):
    nodes.remembers, old = True, nodes.have("api_key")
    nodes.ask("a", "api_key")
    nodes.run("abc", reaches="ab")
    for node in "ab":
        store.remove(nodes.root / node)
    assert "The API key changes, because no node has the current one" in nodes.run("abc")
    assert nodes.have("api_key") != old
    cluster = loading.load({"a": {"spark_node": 1, "spark_api_key": old}})
    assert keys.revoked_in_inventory(replace(cluster, memory=settings.Memory(nodes.decisions))) == ["main"]


def test_a_change_that_reached_one_node_is_finished(nodes):
    nodes.run("abc", reaches="c", spark_api_key="mine")
    nodes.date("c", 0)
    nodes.run("abc")
    assert nodes.have("api_key") == "mine"


def test_a_return_to_an_earlier_key_is_the_newest(nodes):
    for key, reaches in (("first", "abc"), ("second", "abc"), ("first", "c")):
        assert "because spark_api_key" in nodes.run("abc", reaches=reaches, spark_api_key=key)
    nodes.run("abc")
    assert nodes.have("api_key") == "first"


def test_without_any_other_evidence_the_clock_decides(nodes):
    nodes.run("b", deploys=False, spark_api_key="mine")
    nodes.forget_ages()
    nodes.date("a", 0)
    nodes.run("ab")
    assert nodes.have("api_key", "ab") == "mine"


@pytest.mark.parametrize("names", ["abcx", "xabc", "ax"])
def test_a_node_from_another_cluster_does_not_bring_its_key(nodes, names):
    for key in ("one", "two", "three"):
        nodes.run("x", spark_api_key=key)
    nodes.run(names)
    assert nodes.have("api_key", names) == "of-run-1."


def test_a_new_head_gets_the_clusters_keys(nodes):
    assert nodes.run("xabc") == ""
    assert nodes.have("api_key", "xabc") == "of-run-1."


@pytest.mark.parametrize(("text", "recorded"), [("", True), ("of-r", True), ("[]", True), ("", False), ("of-r", False)])
def test_a_damaged_key_loses(nodes, text, recorded):
    nodes.run("ab")
    if not recorded:
        nodes.forget_ages()
    (nodes.root / "a/api-key").write_text(text)
    nodes.run("ab")
    assert nodes.have("api_key", "ab") == "of-run-1."


def test_a_revoked_key_stays_revoked_when_its_successor_is_lost(nodes):
    nodes.run("b", spark_api_key="mine")
    (nodes.root / "b/api-key").unlink()
    assert "The API key changes, because no node has the current one" in nodes.run("abc")
    assert nodes.have("api_key") == "of-run-3."
