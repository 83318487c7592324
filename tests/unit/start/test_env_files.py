"""The units' EnvironmentFiles. tests/integration gives awkward values to systemd's own parser."""

import os
import subprocess

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import env_files
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST

from tests.unit.controller.clusters import inventory, make

AWKWARD = "a\"b'c $(id) `id` $HOME %h # \\n\\ \nNEXT=1\n"
UNIT = env_files.of_unit(FIRST, "vllm-serve")


def deployment(**variables):
    return make(inventory(1, **variables)).first.nodes["spark1"].deployment


def sourced(*texts):
    """systemd documents its quoting as that of a POSIX shell."""
    script = "set -a\n" + "".join(texts) + "exec /usr/bin/env -0"
    listing = subprocess.run(["sh", "-c", script], env={}, capture_output=True, text=True, check=True).stdout
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def test_text_stays_text_in_values_and_in_the_command():
    document = deployment(spark_vllm_args={"response-role": AWKWARD, "hf-overrides": {"token": "hf_" + "a1" * 17}})
    texts = env_files.texts(FIRST, document, {"OWN": AWKWARD})
    found = sourced(*texts.values())
    assert (found["OWN"], "NEXT" in found) == (AWKWARD, False)
    assert document["units"]["vllm-serve"]["env"].items() <= found.items()
    assert "OWN=" not in texts[UNIT] and "a1a1" not in texts[UNIT]


def test_the_process_environment_counts_only_if_both_files_were_whole_and_current(monkeypatch):
    document, own = deployment(), {"OWN": "new"}
    texts = env_files.texts(FIRST, document, own)
    outdated = env_files.texts(FIRST, document, {"OWN": "old"})[paths.OWNER_ENV]
    cut = texts[UNIT].partition("MAX_JOBS")[0]
    for given, counts in (
        (texts.values(), True),
        ([texts[UNIT], outdated], False),
        ([cut, texts[paths.OWNER_ENV]], False),
    ):
        monkeypatch.setattr(os, "environ", sourced(*given) | {"HOME": "/of/a/drop-in"})
        found = env_files.from_systemd(document, "vllm-serve", own)
        monkeypatch.undo()
        assert (found.get("HOME"), found.get("OWN")) == (("/of/a/drop-in", "new") if counts else (None, None))


@pytest.mark.parametrize("value", ["\ufeffa", "a\uffff", "\ufdd0"])
def test_a_value_that_systemd_would_refuse_is_left_to_the_launcher(value):
    assert "OWN=" not in env_files.texts(FIRST, deployment(), {"OWN": value})[paths.OWNER_ENV]


def test_a_unit_that_root_starts_gets_none_of_the_owners_variables():
    document = deployment(spark_runtime="container", spark_image="org/image")
    assert "LD_PRELOAD" not in env_files.texts(FIRST, document, {"LD_PRELOAD": "/a.so"})[paths.OWNER_ENV]


def test_a_deployment_that_may_have_secrets_among_our_variables_shows_none():
    document = deployment()
    document["units"]["vllm-serve"]["env"]["PGPASSWORD"] = "planted"
    assert "planted" not in env_files.texts(FIRST, document, {})[UNIT]
    del document["public_env"]
    assert env_files.texts(FIRST, document, {}) == {}
