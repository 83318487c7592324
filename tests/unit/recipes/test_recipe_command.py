import json

import pytest
from click.testing import CliRunner
from recipe_samples import FIRST, FIRST_ARGV, write

from gb10.commands.without_a_cluster.recipe import command


def run(path, *options):
    result = CliRunner().invoke(command, [str(path), "--json", *options], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "  \r\n"])
def test_format_1_however_it_was_saved(tmp_path, encoding, ending):
    path = tmp_path / "heron.yaml"
    path.write_bytes(FIRST.replace("\n", ending).encode(encoding))
    status, report = run(path)
    assert (status, report["model"], report["argv"]) == (0, "birds/Heron-9B", FIRST_ARGV)
    assert (report["env"], report["image"]) == ({"HERON_FAST": "1"}, "eugr/spark-vllm:latest")


def test_a_recipe_pasted_from_a_forum(tmp_path):
    (tmp_path / "x").write_text("```yaml\n" + FIRST.replace(": ", ":\xa0").replace("  ", "\xa0 ") + "```\n")
    assert run(tmp_path / "x")[1]["argv"] == FIRST_ARGV


def test_format_2_fills_repeatedly_and_leaves_json_and_unknown_names(tmp_path):
    defaults = {"overrides": '{"a": {"b": {n}}}', "n": 2}
    path = write(tmp_path, "--hf-overrides '{overrides}' --seed {seed}", defaults=defaults, env={"N": "{config.n}"})
    report = run(path, "--set", "n=5")[1]
    assert report["argv"] == ["--hf-overrides", '{"a": {"b": 5}}', "--seed", "{seed}"]
    assert report["env"] == {"N": "5"}


def test_without_a_command_the_defaults_are_the_options(tmp_path):
    defaults = {"enforce_eager": True, "hf_overrides": {"a": 1}, "port": 1, "tensor_parallel": 2, "wingspan": 3}
    path = write(tmp_path, command=None, runtime="vllm-distributed", defaults=defaults)
    report = run(path, "--set", "max-num-seqs=4")[1]
    assert (
        " ".join(report["argv"]) == '--enforce-eager --hf-overrides {"a":1} --tensor-parallel-size 2 --max-num-seqs 4'
    )
    assert "wingspan" in report["notes"][0]


def test_scripts_are_listed_without_their_folders_and_not_run(tmp_path):
    path = write(tmp_path, mods=["mods/beak"], pre_exec=[f"touch {tmp_path}/ran"], post_commands=["echo \x1b[2Khi"])
    status, report = run(path)
    assert (status, report["mods"], [hook["runs"] for hook in report["hooks"]]) == (0, ["mods/beak"], [True, False])
    text = CliRunner().invoke(command, [str(path)]).stdout
    assert "mods/beak" in text and r"\x1b[2Khi" in text and not (tmp_path / "ran").exists()


def test_a_recipes_secrets_are_neither_used_nor_shown(tmp_path):
    status, report = run(write(tmp_path, "--api-key sesame", env={"HF_TOKEN": "sesame", "VLLM_API_KEY": "sesame"}))
    assert (status, report["argv"], report["env"]) == (0, [], {})
    assert "sesame" not in str(report) and "spark_api_key" in report["notes"][0]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"runtime": "sglang"}, "runtime sglang"),
        ({"command": "llama-server -hf {model}"}, "llama-server"),
        ({"recipe_version": "next"}, "recipe_version next"),
        ({"recipe_version": 1, "options": "--seed {seed}"}, "no default for {seed}"),
        ({"recipe_version": 1, "env": {"A": "$(id)"}}, "command substitution"),
        ({"options": "--seed {a}", "defaults": {"a": "{b}", "b": "{a}"}}, "without end"),
        ({"options": '--hf-overrides {"a":1}'}, "invalid JSON"),
        ({"defaults": ["a"]}, "under 'defaults'"),
        ({"env": {"A B": 1}}, "'A B'"),
        ({"model": None}, "names no model"),
        ({"include": "other"}, "includes another"),
        ({"solo_only": True, "min_nodes": 2}, "at least 2 nodes and at most 1"),
    ],
)
def test_a_bad_recipe_is_bad_input(tmp_path, fields, named):
    status, report = run(write(tmp_path, **fields))
    assert status == 2 and named in report["error"]


@pytest.mark.parametrize(
    ("content", "named"), [(b"", "neither"), (b"a: [", "line 1"), (b"\0\1", "YAML"), (b"<!DOCTYPE html>", "web page")]
)
def test_a_file_that_is_no_recipe_is_bad_input(tmp_path, content, named):
    (tmp_path / "x").write_bytes(content)
    status, report = run(tmp_path / "x")
    assert status == 2 and named in report["error"]


def test_a_mistyped_default_gets_a_suggestion(tmp_path):
    (tmp_path / "x").write_text(FIRST)
    status, report = run(tmp_path / "x", "--set", "max_model_length=1")
    assert status == 2 and "Did you mean max_model_len?" in report["error"]
