"""Inventories and facts for planning without nodes."""

import json

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan

GIB = 2**30
CONFIG = {"num_attention_heads": 32, "num_key_value_heads": 8, "num_hidden_layers": 36, "hidden_size": 2560}


def inventory(count=2, **variables):
    return loading.load({f"spark{n}": {"spark_node": n, **variables} for n in range(1, count + 1)})


def facts_of(cluster, links=None, weights=8 * GIB, config=CONFIG):
    facts = offline_facts.facts(cluster)
    if links is not None:
        for node in facts.values():
            node["heard"] = {}
        offline_facts.hear(facts, links)
    facts[cluster.head.name]["sources"]["model"] = {
        "id": "model-1",
        "name": cluster.models[0].model,
        "commit": "c" * 40,
        "folder": None,
        "config": json.dumps(config),
        "files": {"model.safetensors": {"size": weights}},
        "weight_bytes": weights,
    }
    return facts


def make(cluster, facts=None, *concerns):
    return plan.make(cluster, facts or facts_of(cluster), lock_files.read_locks(cluster), *concerns)


def failures(made):
    return [str(finding) for finding in made.findings if finding.status == "fail"]


def apply_fabric(facts, made):
    """Change the facts as carrying out the plan's fabric would."""
    for name, node in (each for each in made.nodes.items() if each[0] in facts):
        network = facts[name]["network"]
        if node.fabric_change:
            network["netplan"] = node.fabric_change["files"]["/etc/netplan/70-gb10-fabric.yaml"]
            network["sysctl"] = node.fabric_change["files"]["/etc/sysctl.d/70-gb10-fabric.conf"]
        for interface, address in node.interfaces.items():
            network["interfaces"][interface].update(addresses=[address], mtu=9000)
