"""A name stays the text that was typed, or is refused with a remedy."""

import json
import re

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import models
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import recall
from test_inventory_slips import HOSTS, load, refusal, run, write

NUMBERS = ["7", "3.10", "007", "1e3", "1.0e+3", "1_000", "0x1F", "0.5", "2026-01-01"]
WORDS = ["no", "On", "true", "null"]
INI = "[spark]\na spark_node=1\nb spark_node=2\n[spark:vars]\n"
TOML = "[spark.hosts]\na = {spark_node = 1}\nb = {spark_node = 2}\n[spark.vars]\n"


def in_hosts_file(variables):
    return HOSTS + "  vars:\n" + "".join(f"    {name}: {text}\n" for name, text in variables.items())


def mapping(variables):
    return "{" + ", ".join(f"{name}: {text}" for name, text in variables.items()) + "}"


def through_templates(variables):
    templates = {name: f"'{{{{ my_{name} }}}}'" for name in variables}
    return in_hosts_file({f"my_{name}": text for name, text in variables.items()} | templates)


# Each gives the files and the -e that set some variables.
FORMS = {
    "hosts.yml": lambda variables: (in_hosts_file(variables), ""),
    "group_vars": lambda variables: ({"hosts.yml": HOSTS, "group_vars/spark.yml": mapping(variables)}, ""),
    "templates": lambda variables: (through_templates(variables), ""),
    "INI": lambda variables: ({"hosts": INI + "".join(f"{name}={text}\n" for name, text in variables.items())}, ""),
    "-e YAML": lambda variables: (HOSTS, mapping(variables)),
    "-e name=value": lambda variables: (HOSTS, " ".join(f'{name}="{text}"' for name, text in variables.items())),
}
# Each has the variables with NAME in one role, and reads the names in that role from the settings.
ROLES = {
    "model": (
        {"spark_models": "{NAME: {model: x/y}, z: {model: x/z}}", "spark_serve": "[NAME]", "spark_only": "NAME"},
        lambda settings: [*(view.name for view in settings.models if view.serves), *settings.only],
    ),
    "alias": (
        {"spark_models": "{z: {model: x/y, aliases: [NAME]}}", "spark_api_keys": "{k: {models: [NAME]}}"},
        lambda settings: [*settings.models[0].aliases, *settings.api_keys["k"].models],
    ),
    "adapter and key": (
        {"spark_models": "{z: {model: x/y, adapters: {NAME: x/l}}}", "spark_api_keys": "{NAME: {}}"},
        lambda settings: [*settings.models[0].adapters, *settings.api_keys],
    ),
    "served name": (
        {"spark_vllm_args": "{served-model-name: [z, NAME]}", "spark_api_keys": "{k: {models: [z, NAME]}}"},
        lambda settings: [settings.models[0].vllm_args["served-model-name"][1], settings.api_keys["k"].models[1]],
    ),
}


def given(form, role, name):
    return FORMS[form]({variable: text.replace("NAME", name) for variable, text in ROLES[role][0].items()})


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("form", FORMS)
def test_a_name_like_a_number_or_a_date_stays_as_typed(tmp_path, form, role):
    for name in (name for name in NUMBERS if "+" not in name or role in ("alias", "served name")):
        assert ROLES[role][1](load(tmp_path, *given(form, role, name))) == [name, name]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("name", WORDS)
def test_a_word_whose_text_ansible_loses_is_refused_and_works_in_quotes(tmp_path, role, name):
    assert "Put it in quotes" in refusal(tmp_path, *given("hosts.yml", role, name))
    assert ROLES[role][1](load(tmp_path, *given("hosts.yml", role, f"'{name}'"))) == [name, name]


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        (HOSTS, '{"spark_models": {"z": {"model": "x/y", "aliases": [7, 3.10, 1e3]}}}'),
        ({"hosts": INI + "spark_models={'z': {'model': 'x/y', 'aliases': [7, 3.10, 1e3]}}\n"}, ""),
        ({"hosts.toml": TOML + 'spark_models = {z = {model = "x/y", aliases = [7, 3.10, 1e3]}}\n'}, ""),
    ],
    ids=["JSON", "Python in INI", "TOML"],
)
def test_a_name_in_a_list_is_found_where_ansible_notes_no_column(tmp_path, files, extra):
    assert load(tmp_path, files, extra).models[0].aliases == ("7", "3.10", "1e3")


@pytest.mark.parametrize("form", ["hosts.yml", "group_vars", "-e YAML"])
@pytest.mark.parametrize(("one", "other"), [("3.1", "3.10"), ("7", "007"), ("1", "1.0")])
def test_two_names_of_which_ansible_would_keep_one_are_refused(tmp_path, form, one, other):
    text = refusal(tmp_path, *FORMS[form]({"spark_api_keys": f"{{{one}: {{}}, {other}: {{}}}}"}))
    assert re.search(rf"'{one}' in line \d+ and '{other}' in line \d+, .* Put both in quotes", text)


def test_a_number_that_may_have_been_spelled_in_two_ways_is_refused_as_a_name(tmp_path):
    extra = '{"spark_models": {"z": {"model": "x/y", "aliases": [3.1, 3.10]}}}'
    assert "aliases has a name that was read as the number 3.1" in refusal(tmp_path, HOSTS, extra)


def test_a_models_nodes_are_the_hosts_as_typed(tmp_path):
    hosts = "spark:\n  hosts:\n    '007': {spark_node: 1}\n    '7': {spark_node: 2}\n    '3.10': {spark_node: 3}\n"
    settings = load(tmp_path, hosts + "  vars:\n    spark_models: {z: {model: x/y, nodes: [007, 3.10]}}\n")
    assert settings.models[0].members == ["007", "3.10"]


@pytest.mark.parametrize("name", [*NUMBERS[:4], *WORDS])
def test_the_choice_of_gb10_use_is_read_back_as_typed(tmp_path, name):
    files = {"hosts.yml": in_hosts_file({"spark_models": f"{{'{name}': {{model: x/y}}, z: {{model: x/z}}}}"})}
    settings = load(tmp_path, files | {"serving.txt": f"format: 1\nserve: ['{name}']\ninstead_of: null\n"})
    settings = recall.apply(settings, recall.Answers({}))
    assert [models.public_names(view) for view in settings.models if view.serves] == [[name]]


def test_the_plan_serves_each_model_under_its_name(tmp_path):
    entries = "{7: {model: x/y, nodes: [a]}, 3.10: {model: x/z, nodes: [b]}}"
    write(tmp_path, in_hosts_file({"spark_models": entries, "spark_serve": "[7, 3.10]"}))
    plan = json.loads(run(tmp_path, "gb10", "plan", "-i", "hosts.yml", "--json").stdout)
    served = {
        name: (model["serves"], *(node["argv"][:2] for node in model["nodes"].values()))
        for name, model in plan["models"].items()
    }
    assert served == {name: (True, ["--served-model-name", name]) for name in ("7", "3.10")}
