import json
import shutil
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import (
    credentials,
    owners_env,
    process,
    scrub,
    store,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import deployment, launch
from ansible_collections.gb10.cluster.plugins.module_utils._node.host import install
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths, unit_names
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import (
    loading,
    lock_files,
    redactions,
    secrets,
)
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan

ENV = {"PGPASSWORD": "planted-1", "HOME": "/planted-2", "WORDS": "{model_files}/planted-3", "SWITCH": "1"}


def cluster(**variables):
    return loading.load({f"spark{n}": {"spark_node": n, **variables} for n in (1, 2)})


def make(given):
    return plan.make(given, offline_facts.facts(given), lock_files.read_locks(given))


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Store a deployment of the head with ENV, as this release or as the first one did, and return the planned one."""
    for name in ("DEPLOYMENT", "SECRET_ENV", "NEXT_SECRET_ENV", "HISTORY"):
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(paths, "UNITS", tmp_path)
    monkeypatch.setattr(paths, "ARTIFACTS", dict.fromkeys(paths.ARTIFACTS, tmp_path))
    monkeypatch.setattr(credentials, "_FILES", {name: tmp_path / name for name in credentials._FILES})

    def deploy(first_release=False):
        wanted = make(cluster(spark_env=ENV)).first.nodes["spark1"].deployment
        full = deployment.planned(FIRST, wanted, unit_names.UNITS, ENV)
        document, env = full.document, full.secret_env
        if first_release:
            units = {unit: owners_env.joined(spec, env) for unit, spec in document["units"].items()}
            document, env = {key: value for key, value in document.items() if key != "public_env"}, {}
            document["units"] = units
        store.write_json(paths.DEPLOYMENT, document)
        store.write_json(paths.SECRET_ENV, {"env": env})
        return wanted

    return deploy


def test_no_value_of_the_owners_enters_the_plan():
    given = cluster(
        spark_env=ENV,
        spark_download_env={"NGC_AUTHTOKEN": "planted-4"},
        spark_vllm_source={"ref": "main", "env": {"LICENCE": "planted-5"}},
    )
    made = make(given)
    assert "planted" not in json.dumps(made.as_json())
    assert {name: made.first.nodes["spark2"].env[name] for name in ENV} == dict.fromkeys(ENV, "********") | {
        "SWITCH": "1"
    }
    downloads = secrets.downloads(given)
    assert downloads["build_env"]["vllm"] == {"LICENCE": "planted-5"}
    assert process.redact("planted-4 planted-5", downloads["secrets"]) == "******** ********"


@pytest.mark.parametrize("first_release", [False, True])
def test_the_units_get_the_values_and_nothing_that_leaves_the_node_has_them(node, first_release):
    wanted = node(first_release)
    env = launch._read(FIRST, "vllm-serve")[1]["env"]
    assert {name: env[name] for name in ENV} == ENV | {"WORDS": f"{wanted['model']['path']}/gb10-files/planted-3"}
    present = deployment.present(FIRST)
    assert present.runs_like(deployment.planned(FIRST, wanted, unit_names.UNITS, ENV))
    changed = deployment.planned(FIRST, wanted, unit_names.UNITS, ENV | {"PGPASSWORD": "planted-again"})
    assert not present.runs_like(changed)
    assert present.fingerprint("vllm-serve") != changed.fingerprint("vllm-serve")
    shown = [
        owners_env.shown(present.document, present.secret_env),
        *(deployment._diff(FIRST, each) for each in (present, changed)),
    ]
    assert "planted" not in json.dumps(shown)


def test_a_hidden_change_shows_in_the_diff_and_announces_a_pause(node):
    wanted = node()
    for env, differs in ((ENV, False), (ENV | {"PGPASSWORD": "another"}, True)):
        diff, *_ = deployment._diff(FIRST, deployment.planned(FIRST, wanted, unit_names.UNITS, env))
        added = set(diff["after"].splitlines()) - set(diff["before"].splitlines())
        assert added == ({'    "PGPASSWORD": "******** (changed)",'} if differs else set())
        assert owners_env.differs(FIRST, deployment.present(FIRST).document, env) == differs
    facts = offline_facts.facts(cluster())
    for name, planned in make(cluster()).first.nodes.items():
        facts[name]["state"].update(deployment=planned.deployment, running=["ray-head"])
    deployments = {name: found["state"]["deployment"] for name, found in facts.items()}
    facts["spark1"]["state"]["deployment"] = owners_env.shown(deployments["spark1"] | {"public_env": []}, {})
    assert not plan.transition.pauses(facts, deployments, False)
    facts["spark2"]["state"]["owners_env_differs"] = True
    assert plan.transition.pauses(facts, deployments, False)


def test_what_the_first_release_left_open_is_closed_once(node, tmp_path, monkeypatch):
    node(first_release=True)
    monkeypatch.setattr(shutil, "chown", lambda path, group: None)
    (receipt := Path(tmp_path, "vllm-1/gb10-receipt.json")).parent.mkdir()
    store.write_json(receipt, {"files": {}, "digest": "d", "meta": {"ref": "main", "env": {"A": "planted"}}})
    paths.NEXT_SECRET_ENV.touch()
    assert observe._artifacts(None)["sources"]["vllm-1"]["meta"] == {"ref": "main"}
    assert [install.restrict_old_files() for _ in range(2)] == [True, False]
    assert {path.stat().st_mode & 0o777 for path in (receipt, paths.DEPLOYMENT)} == {0o640}
    assert not paths.NEXT_SECRET_ENV.exists()


def test_logs_lose_every_value_and_names_survive(node):
    node()
    scrubber = scrub.on_node(
        **redactions.of(cluster(spark_env={"HEAD": "spark1", "DSN": "first line\nsecond"}), "spark2")
    )
    assert scrubber.text("planted-1 first line") == "******** ********"
    assert scrubber.value({"nodes": ["spark1"], "error": "no second"}) == {"nodes": ["spark1"], "error": "no ********"}
    assert process.redact("got second", ["first line\nsecond"]) == "got ********"


@pytest.mark.parametrize(
    "options",
    [
        {"plugin-password": "planted"},
        {"otlp-traces-endpoint": "https://me:planted@traces.example"},
        {"model-loader-extra-config": {"s3": {"secret_access_key": "planted"}}},
        {"model-loader-extra-config": '{"PGPASSWORD": "planted"}'},
        {"kv-transfer-config": {"a": 1}, "kv-transfer-config.extra.authtoken": "planted"},
        {"lora-modules": ["a=/a", "b=https://me:planted@lora.example"]},
        {"note": "hf_planted0123456789abcdef"},
        {"long-prefill-token-threshold": "hf_planted0123456789abcdef"},
    ],
)
def test_a_credential_in_a_serve_argument_is_warned_of_and_not_printed(options):
    made = make(cluster(spark_vllm_args=options))
    [warning] = [str(finding) for finding in made.findings if "`ps` shows" in str(finding)]
    assert "planted" not in warning + " ".join(made.first.nodes["spark1"].argv)
    assert "--tensor-parallel-size=2" in made.first.nodes["spark1"].argv


def test_ordinary_arguments_are_left_alone():
    options = {
        "max-num-batched-tokens": "8k",
        "tokenizer-mode": "mistral",
        "allow-credentials": True,
        "allowed-headers": '["*"]',
        "compilation-config.pass_config.mode": "fused",
        "hf-overrides": {"eos_token_id": 2},
    }
    made = make(cluster(spark_vllm_args=options))
    assert "`ps` shows" not in str(made.findings)
    assert "********" not in " ".join(made.first.nodes["spark1"].argv)
