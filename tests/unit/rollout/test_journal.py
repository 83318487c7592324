"""A procedure under Ansible, where each decision and each node's step is a process of its own."""

from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import legs, procedure
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.journal import Journal

PROOF = procedure.PROVE.on({name: {"watch": {}} for name in "abc"})


def two_proofs(said):
    said.append("first")
    first = yield from legs.take("forward", "", PROOF)
    said.append("second")
    yield from legs.take("back", "", PROOF)
    return {"errors": first.errors()}


def advance(folder):
    said = []
    return Journal(folder).advance(two_proofs(said), said.clear), said


def test_a_replay_goes_on_where_the_procedure_was_and_repeats_no_word(tmp_path):
    Journal(tmp_path).begin(None)
    assert advance(tmp_path) == (legs.Leg("forward", "", PROOF), ["first"])
    Journal(tmp_path).present().record(0, "a", {"error": "no", "lost": False})
    assert not Journal(tmp_path).present().is_due(0, "b")
    assert advance(tmp_path) == (legs.Leg("back", "", PROOF), ["second"])
    assert Journal(tmp_path).present().is_due(0, "b")
    assert advance(tmp_path) == ({"errors": ["a: no"]}, [])


def test_a_sign_of_compiling_lasts_and_reaches_only_its_replica_and_its_leg(tmp_path):
    def ago(node):
        return Journal(tmp_path).present().request(0, node, {})["compiled_ago"]

    Journal(tmp_path).begin(None)
    advance(tmp_path)
    for sign in ({"compiled": {"ago": 1, "nodes": ["a", "b"]}}, {}):
        Journal(tmp_path).present().record(0, "b", {"finished": False, **sign})
    assert (1 <= ago("a") < 1000, ago("c")) == (True, None)
    advance(tmp_path)
    assert ago("a") is None
