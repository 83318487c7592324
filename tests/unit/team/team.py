"""Inventories with spark_models, and the facts of nodes that have carried a plan out."""

import json

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible

from tests.unit.controller.clusters import CONFIG, GIB, apply_fabric, facts_of, make

CHAT = {"model": "org/chat", "nodes": ["spark1", "spark2"], "aliases": ["default"]}
CODER = {"model": "org/coder", "nodes": ["spark1", "spark2"], "aliases": ["default"]}
EMBED = {"model": "org/embed", "nodes": ["spark2"], "memory": 0.1}


def team(models, count=2, sources=(), **variables):
    given = {f"spark_{name}": value for name, value in {"models": models, **variables}.items() if value is not None}
    return from_ansible.checked({f"spark{n}": {"spark_node": n, **given} for n in range(1, count + 1)}, sources)


def _described(view):
    weights = {"files": {"model.safetensors": {"size": GIB}}, "weight_bytes": GIB, "config": json.dumps(CONFIG)}
    return {"id": view.model.replace("/", "--"), "name": view.model, "commit": "c" * 40, **weights}


def observed(settings, installed=()):
    """Return the facts for an inventory, on nodes where each plan of `installed` has been carried out in turn."""
    facts = facts_of(settings)
    for name, node in facts.items():
        node["slots"], releases = {}, {}
        node["models"] = {
            view.name: {"sources": node["sources"] | {"model": _described(view)}, "releases": releases}
            for view in settings.models
        }
        bare = {"deployment": None, "running": [], "gateway_serves": None}
        node["slots"][""] = {"label": None, "state": bare, "setup": node["setup"], "same_env": []}
        for made in installed:
            for title, model in made.models.items():
                releases[model.release] = {"lock_sha256": "same", "drifted": False}
                path = f"/etc/gb10/model{'-' * bool(model.slot)}{model.slot}.json"
                state = dict(node["slots"].get(model.slot, {"state": bare})["state"], running=[], gateway_serves=None)
                if model.wanted and (rank := model.nodes.get(name)):
                    state |= {"deployment": rank.deployment, "running": list(rank.deployment["units"])}
                state |= {"gateway_serves": True} if model.wanted and name == made.head else {}
                state |= {} if model.wanted else {"gated": model.gate_id}
                label = json.loads(made.setup[made.head].writes[path]) if title else None
                same = [view.name for view in settings.models]
                node["slots"][model.slot] = {"label": label, "state": state, "setup": node["setup"], "same_env": same}
        node["state"] |= node["slots"][""]["state"]
    for made in installed[:1]:
        apply_fabric(facts, made)
    return facts


def planned(settings, *installed):
    return make(settings, observed(settings, installed))


def turns(made):
    return [f"{turn.do} {turn.title}" for turn in (*made.turns.first, *made.turns.last)]


def option(model, name):
    """Return the words that an option of a model's first rank has."""
    argv = next(iter(model.nodes.values())).argv
    start = next((index for index, word in enumerate(argv) if word.partition("=")[0] == f"--{name}"), None)
    if start is None or "=" in argv[start]:
        return None if start is None else [argv[start].partition("=")[2]]
    return argv[start + 1 : next((i for i in range(start + 1, len(argv)) if argv[i].startswith("--")), None)]
