"""Each place that guesses at secrets leaves vLLM's own options alone, and hides credentials."""

import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import scrub
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe_software
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import argument_secrets, serve_args
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.explain import lines

from scripts.commands import ROOT
from tests.unit.controller.clusters import inventory, make

OLDER = json.loads((ROOT / "lab/engines/fake/options.json").read_text())
OPTIONS = sorted(serve_args.KNOWN | {name for names in OLDER.values() if isinstance(names, list) for name in names})
VALUE = "1048576"
# Each returns what it makes of an option with VALUE.
ARGUMENTS = {
    "plan": lambda name: " ".join(argument_secrets.masked([f"--{name}={VALUE}"], {name: VALUE})),
    "check": lambda name: " ".join(observe_software.masked([f"--{name}={VALUE}"])),
}
LOGS = {"doctor": scrub.Scrubber([]).text, "explain": lambda text: lines.shown(text, "")}


@pytest.mark.parametrize("place", ARGUMENTS)
def test_of_vllms_options_only_the_two_credentials_are_blanked_in_arguments(place):
    assert [name for name in OPTIONS if VALUE not in ARGUMENTS[place](name)] == ["api-key", "hf-token"]


@pytest.mark.parametrize("form", ["--{dashed}={value}", "--{dashed} {value}", "{field}={value}", "'{field}': {value}"])
@pytest.mark.parametrize("place", LOGS)
def test_of_vllms_options_only_the_two_credentials_are_blanked_in_logs(place, form):
    written = {name: form.format(dashed=name, field=name.replace("-", "_"), value=VALUE) for name in OPTIONS}
    assert [name for name, line in written.items() if LOGS[place](line) != line] == ["api-key", "hf-token"]


@pytest.mark.parametrize("place", ARGUMENTS)
@pytest.mark.parametrize(
    "name",
    [
        *("auth-token", "authtoken", "hub-token-2", "token-for-s3", "plugin-password", "db-pass", "client-secret"),
        *("accesskey", "watermark-config.key", "loader.aws_secret_access_key", "otlp-headers", "backend-token"),
    ],
)
def test_a_credential_is_blanked_also_if_it_is_a_number(place, name):
    assert VALUE not in ARGUMENTS[place](name)
    assert list(argument_secrets.values(name, int(VALUE))) == [VALUE]


def test_the_plan_shows_counts_of_tokens_and_a_models_own_tokens_without_a_warning():
    options = {
        "long-prefill-token-threshold": "2048",
        "compilation-config": {"encoder_cudagraph_token_budgets": [64], "pass_config": {"x_max_token_num": 8}},
        "speculative-config.suffix_decoding_min_token_prob": "0.1",
        "hf-overrides": {"eos_token": "<|end|>", "num_experts_per_token": 4},
    }
    made = make(inventory(spark_vllm_args=options))
    argv = made.first.nodes["spark1"].argv
    assert ("--long-prefill-token-threshold=2048" in argv, "********" in " ".join(argv)) == (True, False)
    assert "credential" not in str(made.findings)
