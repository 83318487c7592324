"""What the plan says that a run would lose."""

from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import deployment, history
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine.deployment import FullDeployment
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway.haproxy_config import fingerprint
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import steps
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions, paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import Memory
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.plan import CONCERNS
from clusters import facts_of, inventory, make
from test_transition import CABLE, RING, carry_over, serving


def accept(record, generation, base):
    history.accept(FIRST, {"id": record, "generation": generation, "base": base, "speed": None})


def kinds(settings, facts, concerns=CONCERNS):
    return [loss.kind for loss in make(settings, facts, concerns).losses]


@pytest.mark.parametrize("running", [True, False])
def test_a_deleted_host_is_a_loss_also_while_the_cluster_is_stopped(running):
    facts = carry_over(serving(inventory(3), RING), facts_of(inventory(), [CABLE]))
    for node in facts.values():
        node["state"]["running"] *= running
    assert [loss.text.partition(",")[0] for loss in make(inventory(), facts).losses] == [
        "drops spark3 from the cluster"
    ]


def test_a_stopped_deployment_that_names_a_node_which_left_long_ago_is_no_loss():
    facts = carry_over(serving(inventory(3), RING), facts_of(inventory(), [CABLE]))
    for node in facts.values():
        node["state"]["running"], node["setup"]["members"] = [], dict.fromkeys(facts, "")
    assert kinds(inventory(), facts) == []


@pytest.mark.parametrize(
    ("concerns", "stage_only", "expected"),
    [
        (CONCERNS, False, ["nodes", "tls", "history", "keys"]),
        (CONCERNS, True, []),
        (["gateway"], False, ["tls", "keys"]),
        (["gateway"], True, ["tls", "keys"]),
        (["gateway", "monitoring"], False, ["nodes", "tls", "history", "keys"]),
        (["model", "service"], False, ["nodes", "keys"]),
        (["model", "service"], True, ["keys"]),
        (["watchdog"], False, ["keys"]),
        (["fabric", "nccl", "release", "model", "firewall", "safeguards"], False, []),
    ],
)
def test_a_run_has_the_losses_of_the_parts_that_it_carries_out(concerns, stage_only, expected):
    facts = serving(inventory(), [CABLE])
    facts["spark1"]["setup"].update(tls=True, named_keys=["a"], members={"spark3": ""}, present=["gb10-prometheus"])
    assert kinds(inventory(spark_stage_only=stage_only), facts, concerns) == expected


def test_history_is_lost_when_another_node_becomes_the_head():
    facts = serving(settings := inventory(spark_monitoring=True), [CABLE])
    facts["spark2"]["setup"]["present"] = ["gb10-prometheus"]
    assert [loss.text for loss in make(settings, facts).losses] == [
        "deletes the history that monitoring has stored on spark2, because it is no longer the head"
    ]


@pytest.mark.parametrize(
    ("held", "wanted", "needs_consent"),
    [("ab", "abc", []), ("abc", "a", [False]), ("ab", "", [True]), ("ab", "cd", [True]), ("a", "", [True])],
)
def test_keys_need_consent_only_if_all_of_them_go(held, wanted, needs_consent):
    facts = serving(inventory(), [CABLE])
    facts["spark2"]["setup"]["named_keys"] = list(held)
    made = make(inventory(spark_api_keys={name: {} for name in wanted}), facts)
    assert [loss.needs_consent for loss in made.losses] == needs_consent


class Head:
    """The head's own steps and history, with a deployment that is only kept in memory."""

    def __init__(self, folder, monkeypatch):
        self.present, self.generation = deployment.EMPTY, 0
        monkeypatch.setattr(paths, "HISTORY", folder / "history.json")
        monkeypatch.setattr(paths, "ATTEMPT", folder / "attempt.json")
        monkeypatch.setattr(paths, "CHANGE", folder / "change.json")
        monkeypatch.setattr(history.release_folders, "point", lambda *_: None)
        monkeypatch.setattr(deployment, "present", lambda _: self.present)
        monkeypatch.setattr(steps.stopping, "stop", lambda *_: None)
        monkeypatch.setattr(deployment, "switch", lambda _, wanted, units: setattr(self, "present", wanted))
        monkeypatch.setattr(observe.credentials, "env", lambda _: self.present.secret_env)

    def _accept(self):
        self.generation += 1
        accept(str(self.generation), self.generation, str(self.generation - 1))

    def change(self, variables, is_cut_off=False):
        settings = inventory(**variables)
        history.begin(FIRST, "change")
        self.present = FullDeployment(make(settings).first.nodes["spark1"].deployment, {}, dict(settings.models[0].env))
        if not is_cut_off:
            self._accept()

    def roll_back(self):
        is_cut_off = history.attempt(FIRST) == "change"
        record = history.records(FIRST)[0 if is_cut_off else 1]["id"]
        steps.switch(FIRST, {"record": record, "restart": True, "intent": "rollback", "units": [], "change": None})
        accept(record, self.generation, record) if is_cut_off else self._accept()

    def losses(self, variables):
        settings = inventory(**variables)
        facts = facts_of(settings)
        shown = observe.owners_env.shown(self.present.document, self.present.secret_env)
        facts["spark1"]["state"].update(
            deployment=shown, rolled_back=observe._rolled_back(FIRST, {"": settings.defaults.env})
        )
        return kinds(settings, facts)


@pytest.fixture
def head(tmp_path, monkeypatch):
    return Head(tmp_path, monkeypatch)


OLD, NEW = ({"spark_runtime": "container", "spark_image": f"org/vllm:{tag}"} for tag in ("old", "new"))
OTHER_REASON = {"spark_start_timeout": 999, "spark_api_keys": {"laptop": {}}}


def sequences(number):
    return {"spark_vllm_args": {"max-num-seqs": number}}


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize(
    ("before", "change", "third"),
    [
        (OLD, NEW, OLD | {"spark_image": "org/vllm:newer"}),
        ({}, {"spark_extra_packages": ["a==1"]}, {"spark_extra_packages": ["a==2"]}),
        ({}, {"spark_model": "org/other"}, {"spark_model": "org/third"}),
        (sequences(3), sequences(4), sequences(5)),
        ({"spark_vllm_args": {"seed": 1}}, {}, {"spark_vllm_args": {"seed": 2}}),
        ({}, {"spark_env": {"A": "secret"}}, {"spark_env": {"A": "another"}}),
        ({}, {"count": 3}, sequences(5)),
    ],
)
def test_only_what_was_rolled_back_needs_consent_to_return(head, before, change, third, is_cut_off):
    head.change(before)
    assert head.losses(change) == []
    head.change(change, is_cut_off)
    head.roll_back()
    assert head.losses(change) == head.losses(change | OTHER_REASON) == ["rolled_back"]
    assert head.losses(before) == head.losses(before | OTHER_REASON) == head.losses(third) == []
    assert head.losses(change | {"spark_stage_only": True}) == []


def test_a_rollback_is_remembered_until_another_change_is_accepted(head):
    head.change(sequences(3))
    head.change(sequences(4))
    head.roll_back()
    history.note_speed(FIRST, "3", 10)
    accept("3", 3, "3")  # as an update does with a rebuilt release
    assert head.losses(sequences(4)) == ["rolled_back"]
    head.roll_back()
    assert (head.losses(sequences(4)), head.losses(sequences(3))) == ([], ["rolled_back"])
    head.change(sequences(5))
    assert head.losses(sequences(3)) == head.losses(sequences(4)) == []


def test_a_return_by_editing_the_inventory_is_no_rollback(head):
    for number in (3, 4, 3):
        head.change(sequences(number))
    assert head.losses(sequences(4)) == []


@pytest.mark.parametrize(("numbers", "expected"), [((3, 4, 3), ["rolled_back"]), ((3, 4, 5), []), ((4, 3), [])])
def test_a_history_without_the_record_of_a_rollback_still_shows_one(head, numbers, expected):
    for number in numbers:
        head.change(sequences(number))
    store.write_json(paths.HISTORY, {"accepted": history.records(FIRST)})
    assert head.losses(sequences(4)) == expected


@pytest.mark.parametrize("has_seen_all", [False, True])
def test_a_revoked_key_returns_unattended_only_from_an_inventory_that_is_up_to_date(has_seen_all):
    known = decisions.decide(decisions.none(), {decisions.REVOKED + fingerprint("leaked"): "bob"}, "ann", 1)
    cluster = inventory(spark_api_keys={"robert": {"key": "leaked"}})
    (loss,) = make(replace(cluster, memory=Memory(known, has_seen_all=has_seen_all))).losses
    assert (loss.text.endswith("has its value: robert"), loss.needs_consent) == (True, not has_seen_all)
