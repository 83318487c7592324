import base64
import os
import subprocess

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from recipe_samples import settings, write

CONTAINER = {"runtime": "container", "image": "birds/vllm:1"}
CONSENT = {**CONTAINER, "recipe_consent": True}
TP, PP = "tensor-parallel-size", "pipeline-parallel-size"


def said(found, status="warn"):
    return " ".join(str(note) for note in found.models[0].notes if note.status == status)


def test_the_recipe_replaces_the_model_and_the_owner_wins_the_rest(tmp_path):
    env = {"A": 1, "B": 1, "NCCL_SOCKET_IFNAME": "eth7"}
    path = write(tmp_path, "--seed 1 --enforce-eager -cc.mode 3 --revision abc --port 1 --dtype half", env=env)
    owners = {"seed": 2, "enforce-eager": None, "compilation-config": {"a": 1}}
    found = settings(path, model="gemma-4-31b", vllm_args=owners, env={"B": 2})
    assert (found.models[0].model, found.models[0].model_revision, found.models[0].preset) == (
        "birds/Heron-9B",
        "abc",
        None,
    )
    assert (found.models[0].vllm_args, found.models[0].env) == ({"dtype": "half", **owners}, {"A": "1", "B": "2"})
    assert "NCCL_SOCKET_IFNAME" in said(found)
    assert settings(path, model_revision="v2").models[0].model_revision == "v2"


def test_all_of_the_memory_is_refused_unless_the_owner_gives_a_share(tmp_path):
    path = write(tmp_path, "--gpu-memory-utilization 1")
    with pytest.raises(Refusal, match="below 1"):
        settings(path)
    assert settings(path, vllm_args={"gpu-memory-utilization": 0.8}).models[0].vllm_args == {
        "gpu-memory-utilization": 0.8
    }


def test_a_name_without_a_default_never_reaches_vllm(tmp_path):
    path = write(tmp_path, "--seed {seed}")
    with pytest.raises(Refusal, match=r"no default for \{seed\}"):
        settings(path)
    assert settings(path, recipe_defaults={"seed": 7}).models[0].vllm_args == {"seed": "7"}


@pytest.mark.parametrize(
    ("count", "variables", "expected"),
    [
        (2, {}, {TP: "2", PP: "1"}),
        (4, {}, {}),
        (4, {"nodes_per_replica": 2}, {TP: "2", PP: "1"}),
        (4, {"recipe_defaults": {"tensor_parallel": 3}}, {TP: "3"}),
        (2, {"vllm_args": {"-pp": 2}}, {PP: 2}),
        (3, {"remove": "s3", "removing": True}, {TP: "2", PP: "1"}),
    ],
)
def test_sizes_hold_where_they_fit_or_are_the_owners(tmp_path, count, variables, expected):
    path = write(tmp_path, "-tp {tensor_parallel} -pp 1", defaults={"tensor_parallel": 2})
    found = settings(path, count, **variables)
    assert found.models[0].vllm_args == expected
    assert ("the plan's split" in said(found)) == (len(expected) < 2)


def test_node_limits(tmp_path):
    solo = write(tmp_path, solo_only=True)
    assert settings(solo).models[0].replica_size == 1 and not said(settings(solo), "fail")
    assert "at most 1" in said(settings(solo, nodes_per_replica=2), "fail")
    assert "at least 2" in said(settings(write(tmp_path, cluster_only=True), 1), "fail")


def test_the_loader_is_added_only_where_the_lock_lacks_it(tmp_path):
    path = write(tmp_path, "--load-format instanttensor")
    assert settings(path, vllm_version="0.18.0").models[0].extra_packages == ["instanttensor"]
    assert settings(path, vllm_version="0.18.0", extra_packages=["InstantTensor<1"]).models[0].extra_packages == [
        "InstantTensor<1"
    ]
    assert (
        settings(path).models[0].extra_packages
        == settings(path, vllm_version="0.18.0", **CONTAINER).models[0].extra_packages
        == []
    )
    (tmp_path / "lock").write_text("vllm==0.34.0\n")
    with pytest.raises(Refusal, match="spark_vllm_lock lacks"):
        settings(path, vllm_lock=str(tmp_path / "lock"))


@pytest.mark.parametrize(
    ("options", "draft"),
    [
        ("""-sc '{"model": "birds/Chick"}'""", "birds/Chick"),
        ("--speculative_config.model birds/Chick --speculative_config.method eagle", "birds/Chick"),
        ("--spec-model birds/Chick", "birds/Chick"),
        ("-sc.model ngram", None),
        ("-sc.model {model} -sc.method mtp", None),
    ],
)
def test_the_draft_model(tmp_path, options, draft):
    path = write(tmp_path, options)
    assert settings(path).models[0].draft_model == draft
    assert settings(path, vllm_args={"speculative-config": None, "spec-model": None}).models[0].draft_model is None


def test_what_a_start_would_download_is_named(tmp_path):
    assert "--tokenizer would be downloaded" in said(settings(write(tmp_path, "--tokenizer birds/Words")))
    assert "beak.jinja" in said(settings(write(tmp_path, "--chat-template beak.jinja")))
    assert settings(write(tmp_path, "--tokenizer {model}")).models[0].vllm_args == {}


@pytest.mark.parametrize("fields", [{"container": "my-build"}, {"container": "vllm-node", "build_args": ["--pr=1"]}])
def test_an_image_that_was_never_published_needs_spark_image(tmp_path, fields):
    path = write(tmp_path, **fields)
    with pytest.raises(Refusal, match="set spark_image"):
        settings(path, runtime="container")
    assert settings(path, **CONTAINER).models[0].image == "birds/vllm:1"
    assert (
        settings(write(tmp_path, container="vllm-node"), runtime="container").models[0].image
        == "eugr/spark-vllm:latest"
    )


@pytest.fixture
def mod(tmp_path):
    (tmp_path / "recipes").mkdir()
    folder = tmp_path / "mods/beak"
    (folder / "data").mkdir(parents=True)
    (folder / "run.sh").write_text('#!/bin/bash\ncp data/beak.jinja "$WORKSPACE_DIR"\n')
    (folder / "data/beak.jinja").write_text("{{ beak }}")
    return folder


@pytest.mark.parametrize(
    ("variables", "step"), [(CONTAINER, "spark_recipe_consent: true"), ({"recipe_consent": True}, "runtime: container")]
)
def test_scripts_need_consent_and_a_container(tmp_path, variables, step):
    with pytest.raises(Refusal, match=f"(?s)mods/beak.*pre_exec: id.*{step}"):
        settings(write(tmp_path, mods=["mods/beak"], pre_exec=["id"]), **variables)


def test_hooks_for_after_the_start_are_dropped_and_named(tmp_path):
    found = settings(write(tmp_path, post_exec=["id"], post_commands=["id"]), **CONSENT)
    assert found.models[0].scripts == () and "post_exec" in said(found) and "post_commands" in said(found)


def test_packed_scripts_do_their_work(tmp_path, mod):
    workspace = tmp_path / "work space"
    (tmp_path / "recipes/note").write_text("copied")
    hooks = [{"copy": "note", "dest": str(workspace)}, {"command": "echo {model} > named"}]
    found = settings(write(tmp_path / "recipes", mods=["@eugr/beak"], pre_exec=hooks), **CONSENT)
    for number, script in enumerate(found.models[0].scripts):
        folder = tmp_path / str(number)
        folder.mkdir()
        for name, content in script["files"].items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(base64.b64decode(content))
        env = {**os.environ, "WORKSPACE_DIR": str(workspace)}
        subprocess.run(["bash", "-c", script["command"]], cwd=folder, env=env, check=True)
    made = {path.name: path.read_text() for path in workspace.iterdir()}
    assert made == {"note": "copied", "named": "birds/Heron-9B\n", "beak.jinja": "{{ beak }}"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"mods": ["mods/wing"]}, "no mods/wing/run.sh"),
        ({"mods": ["../mods/beak"]}, "not a folder near it"),
        ({"pre_exec": [{"copy": "../mods", "dest": "/x"}]}, "Only files beside the recipe"),
    ],
)
def test_files_come_only_from_near_the_recipe(tmp_path, mod, fields, named):
    with pytest.raises(Refusal, match=named):
        settings(write(tmp_path / "recipes", **fields), **CONSENT)


def test_a_mod_is_bounded_and_has_no_link_out(tmp_path, mod):
    path = write(tmp_path, mods=["beak"])
    (mod / "link").symlink_to(path)
    with pytest.raises(Refusal, match="link out"):
        settings(path, **CONSENT)
    (mod / "link").unlink()
    os.truncate(mod / "run.sh", 17 * 2**20)
    with pytest.raises(Refusal, match="16 MiB"):
        settings(path, **CONSENT)
