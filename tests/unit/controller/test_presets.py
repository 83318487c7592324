import json
from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import from_ansible, presets, setting_rules
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.findings import Refusal
from click.testing import CliRunner
from clusters import CONFIG, facts_of, failures, make

from gb10.cli import main

FOLDER = "/var/lib/gb10/models/model-1"


def cluster(count=2, **variables):
    return from_ansible.checked({f"spark{n}": {"spark_node": n, **variables} for n in range(1, count + 1)}, [])


def head(**variables):
    return make(cluster(**variables)).nodes["spark1"]


@pytest.mark.parametrize("preset", presets.catalogue().values(), ids=presets.catalogue())
def test_a_preset_obeys_the_rules_for_an_owners_options_and_keeps_cuda_graphs(preset):
    options = presets.options(preset, "0.34.0")
    assert setting_rules.tidy("spark_vllm_args", options) == options
    made = make(cluster(spark_model=preset.name))
    assert (made.model["name"], made.model["served_as"], failures(made)) == (preset.model, preset.model, [])
    assert "--enforce-eager" not in made.nodes["spark1"].argv


def test_the_owner_overrides_and_removes_a_presets_options():
    argv = head(spark_model="Gemma-4-31B", spark_vllm_args={"max_model_len": 4096, "reasoning-parser": None}).argv
    assert {"--max-model-len=4096", "--max-num-seqs=4"} <= set(argv)
    assert not [word for word in argv if "reasoning" in word]


@pytest.mark.parametrize(
    ("variables", "old"),
    [({"spark_vllm_version": "0.16.0"}, True), ({"spark_vllm_version": "0.17.0rc1"}, False), ({}, False)],
)
def test_the_moe_backend_takes_the_form_that_the_release_knows(variables, old):
    node = head(spark_model="nemotron-3-nano-nvfp4", **variables)
    assert ("VLLM_FLASHINFER_MOE_BACKEND" in node.env, "--moe-backend=cutlass" in node.argv) == (old, not old)


def test_a_presets_own_image_gets_the_old_form():
    found = cluster(spark_model="nemotron-3-nano-nvfp4", spark_runtime="container")
    assert (found.image, found.env["VLLM_FLASHINFER_MOE_BACKEND"]) == ("avarok/vllm-dgx-spark:v11", "latency")
    assert "moe-backend" not in found.vllm_args


@pytest.mark.parametrize("model", ["gemma-4-31b", "someone/gemma-4-tuned"])
def test_a_model_newer_than_the_release_is_refused_with_the_version_that_it_needs(model):
    config = CONFIG | {"architectures": ["Gemma4ForConditionalGeneration"]}
    for version, refused in (("0.18.0", True), ("0.19.0", False)):
        found = cluster(spark_model=model, spark_vllm_version=version)
        said = failures(make(found, facts_of(found, config=config)))
        assert any("needs vLLM 0.19.0 or newer" in text for text in said) == refused


def test_too_few_nodes_and_a_mistyped_name_are_refused():
    assert "needs 2 nodes" in failures(make(cluster(1, spark_model="qwen3.5-122b-a10b-fp8")))[0]
    with pytest.raises(Refusal, match=r"Did you mean qwen3\.5-122b-a10b-fp8"):
        cluster(spark_model="qwen3.5-122b")
    assert cluster(spark_model="gpt2").model == "gpt2"


@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_a_draft_that_the_options_name_is_fetched_and_read_from_the_models_folder(spell):
    variables = {"spark_vllm_args": {"speculative-config": spell({"model": "org/draft", "num_speculative_tokens": 3})}}
    assert cluster(**variables).draft_model == "org/draft"
    (word,) = [word for word in head(**variables).argv if word.startswith("--speculative")]
    assert json.loads(word.partition("=")[2]) == {"model": f"{FOLDER}/gb10-draft", "num_speculative_tokens": 3}


def test_the_placeholder_names_the_folder_of_the_extra_files():
    files = {"vocab": "https://files.example/vocab"}
    assert head(spark_model_files=files, spark_env={"BASE": "{model_files}"}).env["BASE"] == f"{FOLDER}/gb10-files"
    with pytest.raises(Refusal, match="lists no file"):
        cluster(spark_env={"BASE": "{model_files}"})


@pytest.mark.parametrize(
    "files",
    [{"../x": "/a"}, {"x": "relative"}, {"x": "https://me:pw@files.example/x"}, {"x": {"url": "/a", "sha256": 1}}],
)
def test_bad_extra_files_are_refused(files):
    with pytest.raises(Refusal, match="spark_model_files"):
        cluster(spark_model_files=files)


def test_gb10_models_says_what_fits():
    listed = json.loads(CliRunner().invoke(main, ["models", "--nodes", "1", "--json"]).output)["models"]
    assert [entry["name"] for entry in listed if not entry["fits"]] == ["qwen3.5-122b-a10b-fp8"]
    assert "Other people report 3.8 tokens/s" in CliRunner().invoke(main, ["models"]).output


def test_a_missing_recipe_or_patch_forbids_a_plan_but_not_a_rollback():
    for variables in ({"spark_recipe": "gone.yaml"}, {"spark_patches": ["gone.diff"]}):
        found = from_ansible.read({"spark1": {"spark_node": 1, **variables}}, [])
        with pytest.raises(Refusal, match="no such file"):
            from_ansible.plannable(found)


def test_a_preset_may_list_a_draft_model_and_files_and_the_owners_win(monkeypatch):
    files = {name: f"https://files.example/{name}" for name in ("vocab", "template")}
    preset = replace(presets.catalogue()["gemma-4-31b"], draft_model="org/draft", files=files)
    monkeypatch.setitem(presets.catalogue(), preset.name, preset)
    speculating = {"spark_vllm_args": {"speculative-config": {"num_speculative_tokens": 3}}}
    found = cluster(spark_model=preset.name, **speculating)
    spelled_out = cluster(spark_draft_model="org/draft", spark_model_files=files, **speculating)
    assert (found.draft_model, found.model_files) == (spelled_out.draft_model, spelled_out.model_files)
    own = {"vocab": "/srv/vocab"}
    found = cluster(spark_model=preset.name, spark_draft_model="me/draft", spark_model_files=own, **speculating)
    assert (found.draft_model, found.model_files) == ("me/draft", cluster(spark_model_files=files | own).model_files)
