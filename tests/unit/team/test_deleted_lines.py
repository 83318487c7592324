"""Whatever lines are deleted from a team's inventory, a run with nobody to ask loses nothing but some named keys."""

import json
import subprocess
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.credentials import NAMED
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import keys
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import asking
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving
from team import observed

from gb10 import inventory
from gb10.errors import BadInput
from gb10.options import Target
from tests.unit.controller.clusters import failures, make

# spark3 has its model to itself, and spark4 has none.
LINES = """\
spark:
  hosts:
    spark1: {ansible_host: a.test, spark_node: 1}
    spark2: {ansible_host: b.test, spark_node: 2}
    spark3: {ansible_host: c.test, spark_node: 3}
    spark4: {ansible_host: d.test, spark_node: 4}
  vars:
    spark_topology: switch
    spark_monitoring: true
    spark_tls_certificate: FOLDER/tls.crt
    spark_tls_key: FOLDER/tls.key
    spark_models:
      chat:
        model: org/chat
        nodes: [spark1, spark2]
        memory: 0.5
      embed: {model: org/embed, nodes: [spark3], memory: 0.1}
      rerank: {model: org/rerank, nodes: [spark2], memory: 0.1}
    spark_api_keys:
      laptop: {}
      indexer:
        key: chosen-by-the-owner
      grafana: {access: metrics}
""".splitlines(keepends=True)
SEED, RUNS = 23, 150


@pytest.fixture
def load(tmp_path):
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=spark1 -out tls.crt -keyout tls.key"
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)

    def load(deleted=()):
        text = "".join(line for number, line in enumerate(LINES) if number not in deleted)
        (tmp_path / "hosts.yml").write_text(text.replace("FOLDER", str(tmp_path)))
        return inventory.load(Target((str(tmp_path / "hosts.yml"),), (), False, False, False, (), ()))

    return load


def holdings(settings, made):
    """Return what a cluster has after a run, from the files and keys that the run hands out."""
    fresh = dict.fromkeys(("api_key", "engine_key", "ray_token", "seed"), "new")
    bare = {"fresh": fresh, "held": {}, "rotate": [], "cluster": [], "running": []}
    handed_out = keys.choose(settings, dict.fromkeys(settings.names, bare)).for_nodes()
    return {
        *(("node", name) for name in made.nodes),
        *(("key", name.removeprefix(NAMED)) for name in handed_out if name.startswith(NAMED)),
        *(("history", name) for name, node in made.setup.items() if "gb10-prometheus" in node.starts),
        *([("tls", "")] if " ssl " in made.setup[made.head].gateway["config"] else []),
    }


def facts_after(installed, had, settings):
    facts = observed(settings, [installed])
    for name, node in facts.items():
        node["setup"].update(
            named_keys=[key for kind, key in had if kind == "key"],
            tls=name == installed.head,
            members=json.loads(installed.setup[name].writes[str(paths.METRICS_SETTINGS)])["nodes"],
            present=list(installed.setup[name].starts),
        )
    return facts


def unattended(load, deleted, installed, had):
    """Return what the cluster has afterwards, or None if the run ends before any change."""
    with suppress(BadInput, Refusal):
        settings = load(deleted)
        made = make(settings, facts_after(installed, had, settings))
        if not failures(made):
            if made.losses:
                asking.confirm(leaving.loss_question(made.losses, settings), settings, "", False)
            return holdings(settings, made)
    return None


def numbers(*words):
    return {number for number, line in enumerate(LINES) if any(word in line for word in words)}


def test_no_deleted_lines_lose_more_than_some_keys(load, monkeypatch):
    monkeypatch.setenv("AWX_ISOLATED_DATA_DIR", "artifacts")
    whole = load()
    installed = make(whole, observed(whole))
    had = holdings(whole, installed)
    assert Counter(kind for kind, _ in had) == {"node": 4, "key": 3, "history": 1, "tls": 1}
    all_keys = {each for each in had if each[0] == "key"}

    # Most sets of single lines are refused for their syntax, so whole entries are deleted too.
    entries = [numbers("spark_tls"), numbers("spark3"), numbers("indexer", "key: chosen"), set(range(18, len(LINES)))]
    entries += [set(range(11, 18)), set(range(12, 16)), *({number} for number in range(len(LINES)))]
    random = Random(SEED)
    cases = entries + [set().union(*random.sample(entries, random.randint(2, 5))) for _ in range(RUNS)]
    outcomes = Counter()
    for deleted in cases:
        has = unattended(load, deleted, installed, had)
        assert has is None or had - has < all_keys, "".join(LINES[number] for number in sorted(deleted))
        outcomes["refused" if has is None else "revoked" if had - has else "kept"] += 1
    assert min(outcomes[each] for each in ("refused", "revoked", "kept")) >= 5, outcomes
