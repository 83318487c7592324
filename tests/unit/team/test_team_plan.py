import json

import pytest
from team import CHAT, CODER, EMBED, observed, option, planned, team, turns

from tests.unit.controller.clusters import GIB, failures, make

TWO, THREE = {"chat": CHAT, "embed": EMBED}, {"chat": CHAT, "coder": CODER, "embed": EMBED}


def said(made, check):
    return [(each.status, str(each)) for each in made.findings if each.check == check]


def test_each_model_has_its_own_units_ports_and_watchdogs():
    made = planned(team({"chat": CHAT, "embed": EMBED | {"nodes": ["spark3"]}}, 3, topology="switch"))
    units = {name: [path.rpartition("/")[2] for path in setup.writes] for name, setup in made.setup.items()}
    assert {"ray-head-chat.service", "vllm-serve-chat.service", "gb10-router.service"} <= {*units["spark1"]}
    assert [name for name in units if "vllm-serve-embed.service" in units[name]] == ["spark3"]
    assert [name for name in units if "gb10-watchdog-embed.service" in units[name]] == ["spark1", "spark3"]
    assert [option(model, "port") for model in made.models.values()] == [["8881"], ["8891"]]
    assert "8881, 8882, 8891, 8892" in made.setup["spark3"].firewall_rules
    assert not failures(made)


def test_weights_go_to_a_models_nodes_by_way_of_the_head_and_a_release_is_staged_once():
    jobs = planned(team({"chat": CHAT, "embed": EMBED | {"nodes": ["spark3"]}}, 3, topology="switch")).nodes
    assert {name: sorted(node.jobs) for name, node in jobs.items()} == {
        "spark1": ["model-chat", "model-embed", "nccl", "release-chat"],
        "spark2": ["model-chat", "nccl", "release-chat"],
        "spark3": ["model-embed", "nccl", "release-chat"],
    }


def test_too_much_on_a_node_is_refused_with_the_numbers_and_resting_models_do_not_count():
    assert said(planned(team(THREE, serve=["chat", "embed"])), "shares") == []
    ((status, text),) = said(planned(team({"chat": CHAT, "embed": EMBED | {"memory": 0.2}})), "shares")
    assert status == "fail"
    assert "spark2: Its models take chat 0.75 + embed 0.2 = 0.95 of its memory, which is 115.5 GiB of 121.6" in text


def test_only_a_model_that_shares_a_node_gets_a_bound_on_its_cache():
    made = planned(team(TWO | {"alone": EMBED | {"nodes": ["spark3"]}}, 3, topology="switch"))
    chat, embed, alone = (option(model, "kv-cache-memory-bytes") for model in made.models.values())
    assert (round(int(*chat) / GIB), round(int(*embed) / GIB), alone) == (78, 6, None)
    owners = planned(team(TWO, vllm_args={"kv-cache-memory-bytes": "1G"}))
    assert option(owners.models["chat"], "kv-cache-memory-bytes") == ["1G"]


def shares(made):
    return [float(*option(model, "gpu-memory-utilization")) for model in made.models.values()]


@pytest.mark.parametrize("model", ["org/chat", "gpt-oss-120b"])
def test_a_share_that_the_owner_did_not_choose_makes_room_for_the_neighbours(model):
    made = planned(team({"chat": {"model": model}, "embed": EMBED}))
    assert (shares(made), made.first.memory, said(made, "shares")) == ([0.7, 0.1], 0.7, [])
    assert made.first.nodes["spark1"].deployment["units"]["vllm-serve"]["needs"]["memory"] == 0.7
    assert shares(planned(team({"chat": {"model": model}, "embed": EMBED}, serve=["chat"]))) == [0.75, 0.1]


@pytest.mark.parametrize(
    ("chat", "weights"),
    [
        (CHAT | {"memory": 0.75}, GIB),
        ({"model": "gpt-oss-120b", "args": {"gpu-memory-utilization": 0.75}}, GIB),
        (CHAT, 160 * GIB),
        (CHAT | {"args": {"max-model-len": 1_900_000}}, GIB),  # 82 GiB of cache on each node
    ],
    ids=["the owner's", "the owner's over a preset", "no room beside the weights", "no room for one request"],
)
def test_a_share_that_cannot_be_lowered_stays_and_gets_a_warning(chat, weights):
    settings = team({"chat": chat, "embed": EMBED})
    facts = observed(settings)
    facts["spark1"]["models"]["chat"]["sources"]["model"]["weight_bytes"] = weights
    made = make(settings, facts)
    ((status, text),) = said(made, "shares")
    assert (shares(made), status) == ([0.75, 0.1], "warn")
    assert "chat 0.75 + embed 0.1 = 0.85" in text and "refuses to start" in text


def test_a_running_model_keeps_its_share_with_a_warning_until_its_next_change():
    before = planned(team(TWO | {"embed": EMBED | {"memory": 0.05}}))
    made = planned(team(TWO), before)
    assert (shares(made), made.first.pauses) == ([0.75, 0.1], False)
    assert "falls from 0.75 to 0.7 only at its next change" in said(made, "shares")[0][1]
    assert "= 0.85" in said(made, "shares")[1][1]
    changed = planned(team(TWO | {"chat": CHAT | {"args": {"seed": 1}}}), before)
    assert (shares(changed), said(changed, "shares")) == ([0.7, 0.1], [])


@pytest.mark.parametrize(("name", "value"), [("gpu-memory-utilization", "0.5"), ("kv-cache-memory-bytes", "1G")])
def test_the_owners_figure_replaces_a_derived_one_at_once(name, value):
    chat = planned(team(TWO | {"chat": CHAT | {"args": {name: value}}}), planned(team(TWO))).first
    assert (option(chat, name), chat.pauses) == ([value], True)


def test_nodes_that_share_no_cable_are_refused():
    def across(*nodes):
        return failures(planned(team({"chat": CHAT | {"nodes": list(nodes)}}, 4, topology="ring")))

    assert across("spark1", "spark4") == []
    assert "chat: spark1 and spark3 share no cable" in str(*across("spark1", "spark3"))


def test_a_cluster_with_spark_model_gains_a_second_model_and_keeps_its_first_as_it_runs():
    before = planned(team(None, model="org/chat"))
    made = planned(team({"embed": EMBED, "chat": CHAT}), before)
    assert (made.models["chat"].slot, made.models["chat"].pauses) == ("", False)
    assert made.models["chat"].nodes == before.first.nodes
    assert turns(made) == ["gate embed", "serve chat", "serve embed"]
    assert "only at its next change" in said(made, "shares")[0][1]
    route, _ = json.loads(made.setup["spark1"].gateway["routes"])["models"]
    assert (route["slot"], route["names"], route["also"]) == ("", ["chat", "default"], ["org/chat"])
    changed = planned(team({"embed": EMBED, "chat": CHAT | {"args": {"max-model-len": 99}}}), before, made)
    assert option(changed.models["chat"], "served-model-name") == ["chat", "default", "org/chat"]
    assert (changed.models["chat"].slot, changed.models["embed"].pauses) == ("", False)
    assert option(changed.models["chat"], "kv-cache-memory-bytes")


@pytest.mark.parametrize(
    "models",
    [
        {"first": EMBED | {"nodes": ["spark1"], "memory": 0.05}} | TWO,
        {"chat": CHAT | {"aliases": ["new"]}, "embed": EMBED | {"vllm_version": "0.32.0"}},
        {"chat": CHAT, "other": EMBED | {"model": "org/other"}},
    ],
    ids=["added", "upgraded", "replaced"],
)
def test_a_change_of_the_others_leaves_a_model_alone(models):
    before = planned(team(TWO))
    chat = planned(team(models), before).models["chat"]
    assert (chat.pauses, chat.nodes) == (False, before.models["chat"].nodes)


def test_a_swap_gates_before_it_stops_and_a_resting_model_is_gated_once():
    before = planned(team(THREE, serve=["chat", "embed"]))
    assert turns(before) == ["gate chat", "gate coder", "gate embed", "serve chat", "serve embed"]
    assert turns(planned(team(THREE, serve=["chat", "embed"]), before)) == ["serve chat", "serve embed"]
    swap = planned(team(THREE, serve=["coder", "embed"]), before)
    assert turns(swap) == ["gate chat", "gate coder", "stop chat", "serve coder", "serve embed"]
    assert swap.turns.swap.displaces == {"coder": ["chat"], "embed": []}


def test_a_model_that_is_in_nobodys_way_stops_last_and_one_that_has_left_is_removed():
    before = planned(team(TWO))
    made = planned(team({"chat": CHAT}), before)
    assert turns(made) == ["serve chat", "stop embed", "retire embed"]
    head = made.setup["spark1"]
    now, settled = (len(json.loads(each["routes"])["models"]) for each in (head.gateway, head.settled_gateway))
    assert (now > 1, settled, head.removes) == (True, 1, [])


def test_a_model_that_gives_memory_back_goes_first():
    before = planned(team({"chat": CHAT | {"memory": 0.5}, "embed": EMBED | {"memory": 0.3}}))
    assert turns(planned(team(TWO), before))[-2:] == ["serve embed", "serve chat"]


def test_a_release_is_repaired_only_when_no_model_runs_from_it():
    before = planned(team(TWO))
    facts = observed(team(TWO), [before])
    facts["spark2"]["models"]["chat"]["releases"][before.first.release]["drifted"] = True
    assert turns(make(team(TWO), facts)) == ["gate chat", "gate embed", "stop embed", "serve chat", "serve embed"]


def test_a_run_for_one_model_stages_and_changes_no_other():
    made = planned(team(TWO, vllm_version="0.32.0", only=["embed"]), planned(team(TWO)))
    assert turns(made) == ["gate embed", "serve embed"]
    assert "model-chat" not in made.nodes["spark1"].jobs


def test_adapters_are_served_under_their_names_with_room_for_their_rank():
    settings = team({"chat": CHAT | {"adapters": {"sql": "org/sql"}}})
    facts = observed(settings)
    facts["spark1"]["models"]["chat"]["sources"]["model"]["lora_rank"] = 48
    chat = make(settings, facts).first
    assert option(chat, "lora-modules") == ["sql=/var/lib/gb10/models/org--chat/gb10-adapters/sql"]
    assert (option(chat, "max-lora-rank"), option(chat, "enable-lora")) == (["64"], [])


@pytest.mark.parametrize(
    ("adapters", "args", "expected"),
    [
        ("a", {}, None),
        ("abc", {}, ["3"]),
        ("a", {"lora-modules": "own=/own"}, ["2"]),
        ("", {"enable-lora": True, "lora-modules": ["x=/x", "y=/y"]}, ["2"]),
        ("abc", {"max-cpu-loras": 2}, ["2"]),
        ("abc", {"max_loras": 1}, ["1"]),
        ("abc", {"max-loras": None}, None),
    ],
)
def test_no_adapter_waits_for_another_unless_the_owner_says_so(adapters, args, expected):
    chat = CHAT | {"adapters": {name: f"org/{name}" for name in adapters}, "args": args}
    assert option(planned(team({"chat": chat})).first, "max-loras") == expected


def test_a_key_gets_the_models_behind_its_names():
    keys = {"a": {"models": ["default"]}, "b": {}}
    routes = json.loads(planned(team(THREE, serve=["chat"], api_keys=keys)).setup["spark1"].gateway["routes"])
    assert routes["keys"] == {"main": list(THREE), "a": ["chat", "coder"], "b": list(THREE)}


def test_a_model_between_two_crashes_is_in_the_way():
    settings = team(THREE, serve=["chat", "embed"])
    facts = observed(settings, [planned(team(THREE, serve=["coder", "embed"]))])
    for node in facts.values():
        state = node["slots"]["coder"]["state"]
        state |= {"enabled": state["running"], "running": [], "gateway_serves": None}
    assert turns(make(settings, facts))[-3:] == ["stop coder", "serve chat", "serve embed"]


def test_a_new_node_for_a_new_model_restarts_nothing():
    before, grown = (
        planned(team(TWO, topology="switch")),
        team(TWO | {"new": EMBED | {"nodes": ["spark3"]}}, 3, topology="switch"),
    )
    facts = observed(grown, [before])
    facts["spark3"] = observed(grown)["spark3"]
    made = make(grown, facts)
    assert (made.pauses, turns(made)) == (False, ["gate new", "serve chat", "serve embed", "serve new"])


def test_a_node_that_lends_weights_to_one_model_gets_them_whole_for_another():
    settings = team({name: EMBED | {"nodes": [node]} for name, node in (("a", "spark1"), ("b", "spark2"))}, 3)
    facts = observed(settings)
    for name, node in facts.items():
        node["state"]["caches"] = {
            "folders": ["/c"],
            "sizes": [2**30] * (name != "spark1"),
            "linkable": [],
            "crowded": [],
        }
        for model in node["models"].values():
            model["sources"]["model"]["files"]["model.safetensors"]["hub"] = ["org/embed", "c", "model.safetensors"]
    jobs = [node.jobs["model-a"] for node in make(settings, facts).nodes.values()]
    assert [job.get("only_lends", False) for job in jobs] == [False, False, True]
