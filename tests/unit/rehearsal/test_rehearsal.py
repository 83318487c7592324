"""The rehearsal's script on the fake vLLM, and what the gate makes of its results."""

import inspect
import json
import re
import subprocess
import sys

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import rehearsal, rehearsal_script
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import release_folders
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.serve_args import to_argv
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import release_checks

from lab.engines.fake.model import write_model
from lab.engines.fake.wheels import _package, serve_options


@pytest.fixture
def rehearse(tmp_path):
    for name, content in {**_package("vllm", "0.32.0"), "vllm/entrypoints/cli/options.json": serve_options()}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    write_model(tmp_path)

    def run(*options, **env):
        command = [sys.executable, "-SBc", inspect.getsource(rehearsal_script), "serve", tmp_path, *options]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        [finding] = release_checks.rehearsal_findings("spark1", rehearsal.results(done.stdout, "It ended early."))
        return f"{finding.status}: {finding.message}"

    return run


def test_every_real_option_and_a_fault_of_the_start_pass(rehearse):
    real = json.loads(serve_options())
    unused = {*real["values"]} - {"tokenizer", "distributed-executor-backend", "tool-parser-plugin"}
    options = [f"--{name}=1" for name in (*unused, *real["lists"])]
    options += [f"--{name}" for name in real["switches"] + real["flags"]]
    options += to_argv({"-O3": True, "-cc.cudagraph_capture_sizes": [1, 2], "tool-call-parser": "hermes"})
    assert rehearse(*options, FAKE_VLLM_FAULT="crash,hang,wrong,slow").startswith("ok")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--no-such-option"], 'arguments: "unrecognized arguments: --no-such-option"'),
        (["--max-num-seqs=many"], "invalid int value: 'many'"),
        (["--enable-auto-tool-choice"], "requires --tool-call-parser"),
        (["--enable-auto-tool-choice", "--tool-call-parser=hermez"], "hermez"),
        (["--max-model-len=1M"], "max_model_len (1048576)"),
    ],
)
def test_bad_options_are_refused_in_the_engines_words(rehearse, options, words):
    found = rehearse(*options)
    assert found.startswith("fail")
    assert words in found


def test_a_variable_of_an_older_version_is_named(rehearse):
    found = rehearse(VLLM_LAB_RETIRED="1", VLLM_HOST_IP="192.0.2.1")
    assert found == "warn: The release's vLLM does not know VLLM_LAB_RETIRED."


def loader(body, parameters="config"):
    return f"def cached_tokenizer_from_config({parameters}):\n    {body}"


@pytest.mark.parametrize(
    ("file", "content", "status", "words"),
    [
        ("config.json", json.dumps({"architectures": ["Novel"]}), "fail", "['Novel'] are not supported"),
        ("tokenizer.json", "{", "fail", "tokenizer"),
        ("vllm/__init__.py", "import lost_dependency", "fail", "lost_dependency"),
        ("vllm/entrypoints/cli/serve.py", "import lost_dependency", "fail", "lost_dependency"),
        ("vllm/entrypoints/cli/serve.py", "", "warn", "has no ServeSubcommand"),
        ("vllm/entrypoints/cli/serve.py", "raise AssertionError('needs a GPU')", "warn", "needs a GPU"),
        ("vllm/envs.py", "", "warn", "has no environment_variables"),
        ("vllm/tokenizers.py", "", "warn", "has no cached_tokenizer_from_config"),
        ("vllm/tokenizers.py", loader("pass", "config, more"), "warn", "TypeError"),
        ("vllm/tokenizers.py", loader("raise RuntimeError('No CUDA GPUs are available')"), "warn", "No CUDA"),
        ("vllm/tokenizers.py", loader("import os; os.kill(os.getpid(), 9)"), "warn", "ended early"),
    ],
)
def test_only_a_fault_of_the_input_or_the_release_is_a_refusal(rehearse, tmp_path, file, content, status, words):
    (tmp_path / file).write_text(content)
    found = rehearse()
    assert found.startswith(status)
    assert words in found


def test_a_replacement_runs_under_its_final_name_and_the_environment_stays_out_of_the_command(monkeypatch):
    final = paths.RELEASES / "r1"
    monkeypatch.setattr(release_folders, "staged", lambda _: release_folders.replacement(final))
    command, given = rehearsal.command_in_venv("r1", ["$HOME %h"], {"HF_TOKEN": "hf_secret"}, 2**31)
    assert f"--property=BindReadOnlyPaths={release_folders.replacement(final)}:{final}" in command
    assert not any("hf_secret" in word or "$" in word for word in command)
    assert json.loads(given) == [[f"{final}/venv/bin/python", "$HOME %h"], {"HF_TOKEN": "hf_secret"}]


@pytest.mark.parametrize(("step", "status"), [("arguments", "warn"), ("model", "fail"), ("import", "fail")])
def test_a_ray_worker_need_not_have_the_files_that_only_the_server_reads(step, status):
    results = [{"step": step, "verdict": "refused", "text": "no such file"}]
    assert [finding.status for finding in release_checks.rehearsal_findings("spark2", results, serves=False)] == [
        status
    ]


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Rehearse with a verdict, and tell whether vLLM was asked."""
    monkeypatch.setattr(paths, "REHEARSED", tmp_path / "rehearsed.json")
    monkeypatch.setattr(paths, "RELEASES", tmp_path)
    monkeypatch.setattr(rehearsal.credentials, "values", list)
    monkeypatch.setattr(rehearsal.run, "_NEVER_MOUNTED", re.compile("/proc"))
    (tmp_path / "chat.jinja").write_text("one")

    def asks(verdict="accepted", model="/models/a", driver="13.0", **owners_env):
        asked = []
        monkeypatch.setattr(rehearsal, "_run", lambda *_: asked.append(1) or [{"verdict": verdict}])
        arguments = ["serve", model, f"--chat-template={tmp_path}/chat.jinja"]
        wanted = {"release": "r", "arguments": arguments, "env": {}, "owners_env": owners_env}
        assert rehearsal.rehearse(FIRST, "r", wanted, {"driver_cuda": driver}) == [{"verdict": verdict}]
        return bool(asked)

    return asks


def test_a_rehearsal_that_has_passed_is_repeated_only_for_other_inputs(gate, tmp_path):
    assert [gate(), gate(), gate(model="/models/b"), gate(driver="13.2"), gate(A="1"), gate()] == [1, 0, 1, 1, 1, 0]
    before = (tmp_path / "chat.jinja").stat().st_ctime_ns
    while (tmp_path / "chat.jinja").stat().st_ctime_ns == before:
        (tmp_path / "chat.jinja").write_text("two")
    assert gate()
    (tmp_path / "r").mkdir()
    (tmp_path / "r" / paths.RECEIPT).write_text('{"format": 1, "created": 2}')
    assert gate()


@pytest.mark.parametrize("verdict", ["refused", "unchecked"])
def test_any_other_is_always_repeated(gate, verdict):
    assert [gate(verdict), gate(verdict)] == [True, True]
