"""The settings of sharing: a key's limits, the options for fairness, and which models on request a run serves."""

import datetime
import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import recall, trees
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.models import fairness
from team import CHAT, CODER, EMBED, observed, option, planned, team, turns

from tests.unit.controller.clusters import failures, make

ON_REQUEST = {"chat": CHAT | {"on_request": True}, "coder": CODER | {"on_request": "yes"}, "embed": EMBED}
LLAMA = {"architectures": ["LlamaForCausalLM"], "max_position_embeddings": 131072}


def test_limits_reach_the_router_and_survive_the_nodes_record():
    given = {"priority": "Low", "max_concurrent": "4", "tokens_per_day": 5_000, "expires": datetime.date(2027, 6, 30)}
    settings = team(ON_REQUEST, api_keys={"nightly": given, "grafana": {"access": "metrics"}})
    limits = {"priority": "low", "max_concurrent": 4, "tokens_per_day": 5000, "expires": "2027-06-30"}
    assert json.loads(planned(settings).setup["spark1"].gateway["routes"])["limits"] == {"main": {}, "nightly": limits}
    recorded = trees.of(settings)["vars"]
    assert (recorded["spark_api_keys"]["nightly"], recorded["spark_models"]["coder"]["on_request"]) == (limits, True)


@pytest.mark.parametrize(
    ("key", "entry", "words"),
    [
        ({"priority": "urgent"}, {}, "high, normal or low"),
        ({"max_concurrent": 0}, {}, "whole number above 0"),
        ({"max_concurrent": True}, {}, "whole number above 0"),
        ({"tokens_per_day": "5M"}, {}, "whole number above 0"),
        ({"expires": "30.06.2027"}, {}, "a day such as"),
        ({"expires": "2027-02-30"}, {}, "a day such as"),
        ({}, {"on_request": "perhaps"}, "on_request"),
        ({}, {"idle_minutes": 5}, "needs on_request"),
        ({}, {"on_request": True, "idle_minutes": 0}, "above 0"),
        ({}, {"on_request": True, "idle_minutes": "30m"}, "above 0"),
        ({}, {"aliases": ["a*b"]}, "only at its end"),
    ],
)
def test_a_bad_setting_is_named(key, entry, words):
    with pytest.raises(Refusal, match=words):
        team({"chat": CHAT | entry}, api_keys={"a": key})


def test_a_model_on_request_needs_the_watchdog():
    with pytest.raises(Refusal, match="needs spark_watchdog"):
        team(ON_REQUEST, watchdog=False)


def test_the_engine_does_not_hear_of_an_alias_with_a_star():
    made = planned(team({"chat": CHAT | {"aliases": ["claude-*"]}}))
    assert option(made.first, "served-model-name") == ["chat", "org/chat"]


@pytest.mark.parametrize(
    ("args", "config", "files", "threshold"),
    [
        ({}, LLAMA, (), 384),
        ({"max-num-batched-tokens": 16384}, LLAMA, (), 1024),
        ({"max-num-batched-tokens": "8K", "max-model-len": 8192}, LLAMA, (), 512),
        ({"max-model-len": "auto"}, LLAMA | {"max_position_embeddings": 32}, (), 32),
        ({"long-prefill-token-threshold": None}, LLAMA, (), None),
        ({"enable-chunked-prefill": False}, LLAMA, (), None),
        ({"runner": "pooling"}, LLAMA, (), None),
        ({"hf-overrides": {"architectures": ["LlamaForSequenceClassification"]}}, LLAMA, (), None),
        ({}, LLAMA, ("modules.json",), None),
        ({}, LLAMA | {"architectures": ["BertModel"]}, (), None),
        ({}, LLAMA | {"model_type": "gemma4", "vision_config": {"a": 1}}, (), None),
        ({"language-model-only": True}, LLAMA | {"model_type": "gemma4", "vision_config": {"a": 1}}, (), 384),
    ],
)
def test_a_long_prompt_is_cut_only_where_that_is_safe(args, config, files, threshold):
    view = team({"chat": CHAT | {"args": args}}).models[0]
    assert fairness.derived(view, config, files).get(fairness.THRESHOLD) == threshold


def test_a_model_that_runs_without_the_options_is_not_restarted_for_them(monkeypatch):
    settings = team({"chat": CHAT | {"args": {"runner": "generate"}}})
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(fairness, "derived", lambda *_: {})
        before = planned(settings)
    made = planned(settings, before)
    assert (made.pauses, "only at its next change" in " ".join(map(str, made.findings))) == (False, True)
    assert option(planned(settings).first, "scheduling-policy") == ["priority"]


def recalled(models=ON_REQUEST, routed=(), has_run=(), **variables):
    settings = team(models, **variables)
    answer = {"decisions": decisions.none(), "members": settings.names, "routed": routed, "has_run": has_run}
    return recall.apply(settings, recall.Answers(dict.fromkeys(settings.names, answer)), "someone")


@pytest.mark.parametrize(
    ("given", "serving"),
    [
        ({}, "embed"),
        ({"routed": ["coder"]}, "coder embed"),
        ({"routed": ["chat", "coder"]}, "chat embed"),
        ({"serve": ["chat"]}, "chat"),
        ({"serve": ["chat"], "has_run": ["chat"]}, ""),
        ({"serve": ["chat"], "routed": ["coder"]}, "coder"),
        ({"use": ["chat"], "routed": ["coder"], "has_run": ["chat"]}, "chat"),
        ({"models": ON_REQUEST | {"chat": CHAT}, "routed": ["coder"]}, "chat embed"),
    ],
)
def test_a_run_leaves_loaded_what_is_loaded(given, serving):
    assert [view.name for view in recalled(**given).models if view.serves] == serving.split()


def test_what_is_loaded_changes_no_deployment_and_no_route():
    idle, loaded = planned(recalled()), planned(recalled(routed=["coder"]))
    assert turns(idle) == ["gate chat", "gate coder", "gate embed", "stage chat", "stage coder", "serve embed"]
    assert [model.nodes for model in idle.models.values()] == [model.nodes for model in loaded.models.values()]
    assert (idle.setup["spark1"].gateway["routes"], failures(loaded)) == (
        loaded.setup["spark1"].gateway["routes"],
        failures(idle),
    )
    assert idle.models["coder"].memory == 0.7


def test_a_model_that_no_request_could_load_gets_a_warning():
    settings = recalled(ON_REQUEST | {"chat": CHAT})
    made = make(settings, observed(settings))
    assert not failures(made) and "So no request can load coder" in " ".join(map(str, made.findings))
