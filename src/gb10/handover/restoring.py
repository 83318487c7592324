"""Decide what a backup gives to the nodes and to the inventory. Pure."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.credentials import NAMED
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway.haproxy_config import fingerprint
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.decisions import Decisions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import ledger, trees
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import Settings
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.keys import gateway_names

from ..errors import BadInput
from .backup_file import Backup

Json = dict[str, Any]


@dataclass(frozen=True)
class Restore:
    tree: Json  # for the inventory's hosts, with secrets
    keys: Json
    decisions: Decisions | None  # None if the cluster lives, and so keeps its own keys, decisions and record
    revoked: list[str]
    on_nodes: Json  # the secrets that the nodes will have, by their paths


def _lives(backup: Backup, nodes: Mapping[str, Json]) -> bool:
    """Tell whether the backup's cluster still runs on any of these nodes. Refuse them if another one does."""
    ours = {each for key in backup["keys"].values() for each in key["lineage"]}
    living = {name: node for name, node in nodes.items() if node["keys"]}
    others = [
        name
        for name, node in living.items()
        if ours.isdisjoint(node["keys"].get("engine_key", {}).get("lineage", ()))
        and (node["recalled"]["decisions"]["cluster"] or None) != backup["decisions"]["cluster"]
    ]
    if others:
        raise BadInput(
            f"Another cluster lives on {', '.join(others)}, so nothing was changed. To give up its keys and history, "
            "run `gb10 uninstall` first."
        )
    return bool(living)


def _for_hosts(tree: Json, settings: Settings) -> Json:
    """Return the tree for the inventory's hosts, which stand for the backup's by name, or else in their order."""
    old = sorted(tree["hosts"], key=lambda name: tree["hosts"][name]["spark_node"])
    same = {*old} <= {*settings.names} or {*settings.names} <= {*old}
    names = {name: name for name in old} if same else dict(zip(old, settings.names, strict=False))
    own = {names.get(name): values for name, values in tree["hosts"].items()}
    hosts = {
        node.name: own.get(node.name, {}) | {"ansible_host": node.host, "spark_node": node.number}
        for node in settings.nodes
    }
    shared = copy.deepcopy(tree["vars"])
    for model, entry in shared.get("spark_models", {}).items():
        if missing := [name for name in entry.get("nodes", ()) if names.get(name) not in hosts]:
            raise BadInput(
                f"The backup runs {model} on {missing[0]}, and the inventory has no node for that. Nothing was changed."
            )
        entry |= {"nodes": [names[name] for name in entry["nodes"]]} if "nodes" in entry else {}
    return {"hosts": hosts, "vars": shared}


def plan(backup: Backup, settings: Settings, nodes: Mapping[str, Json]) -> Restore:
    lives, tree = _lives(backup, nodes), _for_hosts(backup["tree"], settings)
    copies = [node["recalled"]["decisions"] for node in nodes.values()]
    known = decisions.merged(
        copies
        if lives
        else [backup["decisions"], *(c for c in copies if c["cluster"] == backup["decisions"]["cluster"])]
    )
    held = {name: key["value"] for node in nodes.values() for name, key in node["keys"].items()}
    dead = decisions.under(known, decisions.REVOKED)
    # A living cluster of an earlier release has no list, but its keys are the present ones.
    revoked = [
        name
        for name, key in backup["keys"].items()
        if fingerprint(key["value"]) in dead or (lives and not known["cluster"] and held.get(name) != key["value"])
    ]
    named = tree["vars"].get("spark_api_keys", {})
    present = decisions.accepted_keys(known).keys() or {name.removeprefix(NAMED) for name in held}
    for name in (name.removeprefix(NAMED) for name in revoked if name.startswith(NAMED)):
        named.get(name, {}).pop("key", None) if name in present else named.pop(name, None)
    if "api_key" in revoked:
        tree["vars"].pop("spark_api_key", None)
    shown = list(gateway_names(revoked).values())
    if lives:
        recorded = ledger.read(node["recalled"] for node in nodes.values())
        return Restore(tree, {}, None, shown, trees.hide(recorded.running.tree)[1] if recorded else {})
    # New nodes have missed nothing, and a loan was of another machine.
    kept = decisions.only(known, decisions.SERVE, decisions.KEYS, decisions.REVOKED)
    keys = {name: key for name, key in backup["keys"].items() if name not in revoked}
    return Restore(tree, keys, kept, shown, trees.hide(tree)[1])
