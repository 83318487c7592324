"""Tell from the nodes' records which inventory the cluster runs, and whose changes another one would undo. Pure."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .....module_utils._node.schema import decisions
from .....module_utils._node.schema.facts import Recalled
from .....module_utils._node.schema.inventories import Changes
from .....module_utils._node.schema.json_values import Json
from .. import models
from ..variables import convert, declared
from . import trees
from .snapshots import Portable

_CONTROLLERS = 32  # how many are remembered
_DEPLOYING_ROLES = ("nccl", "vllm_env", "model", "ray_head", "vllm_serve")
_OF_THE_CLUSTER = ("spark_models", "spark_serve", "spark_model_store", "spark_model_caches")


@dataclass(frozen=True)
class Ledger:
    changes: Changes
    latest: Portable
    running: Portable  # the latest, but for the models that a rollback or a failure has left with an earlier one


def _deploys(variable: str) -> bool:
    return (
        variable in declared() and declared()[variable]["role"] in _DEPLOYING_ROLES and variable not in _OF_THE_CLUSTER
    )


def _with_deployments_of(latest: Json, earlier: Json) -> Json:
    """Return the latest tree with the variables that decide a deployment from an earlier one."""

    def mixed(now: Json, then: Json) -> Json:
        return {n: v for n, v in now.items() if not _deploys(n)} | {n: v for n, v in then.items() if _deploys(n)}

    hosts = {name: mixed(own, earlier["hosts"].get(name, own)) for name, own in latest["hosts"].items()}
    return {"hosts": hosts, "vars": mixed(latest["vars"], earlier["vars"])}


def _entry(name: str, earlier: Json, shared: Json) -> Json:
    """Return a model's earlier entry, with those of its defaults then that differ from the `shared` ones now."""
    entry = dict(earlier["spark_models"][name])
    is_container = "image" in entry or entry.get("runtime", earlier.get("spark_runtime")) == "container"
    for key, field in models.VARIABLES.items():
        then, now = (convert(f"spark_{field}", each.get(f"spark_{field}")) for each in (earlier, shared))
        if then == now or key in ("model", "recipe") or (key == "vllm_version" and is_container):
            continue
        if field in models.MERGED:
            entry[key] = dict.fromkeys(now) | then | entry.get(key, {})
        elif then is not None:
            entry.setdefault(key, then)
    aliases = shared["spark_models"][name].get("aliases")  # they change without a restart
    return {key: value for key, value in (entry | {"aliases": aliases}).items() if value is not None}


def _running(latest: Portable, by_model: Mapping[str, Portable]) -> Portable:
    tree, entries = latest.tree, latest.tree["vars"].get("spark_models", {"": {}})
    by_model = {
        name: each
        for name, each in by_model.items()
        if name in entries and name in each.tree["vars"].get("spark_models", [""])
    }
    if len({each.id for each in by_model.values()}) == 1:
        tree = _with_deployments_of(tree, next(iter(by_model.values())).tree)
    earlier = {name: _entry(name, each.tree["vars"], tree["vars"]) for name, each in by_model.items() if name}
    tree = tree | {"vars": tree["vars"] | ({"spark_models": entries | earlier} if earlier else {})}
    every = {path: text for each in (latest, *by_model.values()) for path, text in each.files.items()}
    named = repr(tree)
    return Portable(tree, {path: text for path, text in every.items() if "/".join(path.split("/")[:2]) in named})


def read(recalled: Iterable[Recalled]) -> Ledger | None:
    """Join the nodes' records. Those of the node that was last written to count first."""
    recalled = list(recalled)
    ours = ("", decisions.merged(each["decisions"] for each in recalled)["cluster"])  # a new node may be from another
    found = [
        record for each in recalled if (record := each.get("inventories")) and each["decisions"]["cluster"] in ours
    ]
    found.sort(key=lambda record: -record["changes"]["time"])
    if not found:
        return None

    def portable(name: str) -> Portable:
        copies = [record["snapshots"][name] for record in found if name in record["snapshots"]]
        secrets = {path: json.loads(value) for copy in copies for path, value in copy["secrets"].items()}
        return Portable(trees.reveal(json.loads(copies[0]["tree"]), secrets), copies[0]["files"])

    running = {
        model: name or record["changes"]["latest"]
        for record in reversed(found)
        for model, name in record["running"].items()
    }
    latest = portable(found[0]["changes"]["latest"])
    return Ledger(
        found[0]["changes"], latest, _running(latest, {model: portable(name) for model, name in running.items()})
    )


def undone(ledger: Ledger | None, ours: Portable, controller: str, as_of: float | None) -> dict[str, list[str]]:
    """Return the settings that others have changed since this inventory was up to date, and that it has otherwise.

    They are listed by who changed them. Nothing is known of a controller that has never run, unless it has `as_of`.
    """
    if not ledger or not (seen := [each for each in (ledger.changes["seen"].get(controller), as_of) if each]):
        return {}
    from_running, found = trees.differences(ours.tree, ledger.running.tree), dict[str, list[str]]()
    for name in trees.differences(ours.tree, ledger.latest.tree):
        time, by = ledger.changes["settings"].get(name, (0, ""))
        if time > max(seen) and name in from_running:
            found.setdefault(by, []).append(name)
    return found


def has_seen_all(ledger: Ledger | None, controller: str) -> bool:
    """Tell whether a controller has run since the last change of any setting."""
    if not ledger or (seen := ledger.changes["seen"].get(controller)) is None:
        return False
    return all(time <= seen for time, _ in ledger.changes["settings"].values())


def after(ledger: Ledger | None, ours: Portable, controller: str, by: str, now: float) -> Changes:
    """Return the record of changes once this controller has applied its inventory."""
    before = ledger.changes if ledger else Changes(latest="", time=0, settings={}, seen={})
    changed = trees.differences(ours.tree, ledger.latest.tree) if ledger else []
    if before["latest"] == ours.id and has_seen_all(ledger, controller):
        return before
    now = round(max(now, before["time"] + 1), 3)
    seen = sorted((before["seen"] | {controller: now}).items(), key=lambda each: each[1])[-_CONTROLLERS:]
    return Changes(
        latest=ours.id, time=now, settings=before["settings"] | dict.fromkeys(changed, (now, by)), seen=dict(seen)
    )
