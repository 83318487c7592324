"""The screen of `gb10 status`. Text from the nodes is never read as markup."""

import time
from typing import Any

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import human
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import versions
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .phases import playbooks_to_commands

Json = dict[str, Any]
_COLOURS = {
    **dict.fromkeys(("serving", "busy", "active", "up", "standby", "on_request", "lent"), "green"),
    **dict.fromkeys(("loading", "unproved", "recovering", "degraded", "stopped", "held", "activating"), "yellow"),
}
_HALVES = {"both": "both halves carry traffic", "one": "one half is idle", "none": "no traffic"}


def _state(state: str) -> Text:
    return Text(state.replace("_", " "), _COLOURS.get(state, "red"))


def _ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    scale, unit = next(
        pair for pair in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * pair[0] - 2
    )
    return f"{seconds // scale:.0f} {unit} ago"


def _table(*titles: str) -> Table:
    table = Table(box=None, pad_edge=False, show_header=any(titles))
    for title in titles:
        table.add_column(title, overflow="fold")
    return table


def _units(units: Json) -> Text:
    """List a node's units: running ones by name, and the others with their state."""
    words = [
        Text(name.removeprefix("gb10-"), "green")
        if unit["state"] == "active"
        else Text(f"{name.removeprefix('gb10-')} ({unit['state']})", "red")
        for name, unit in units.items()
    ]
    return Text(" ").join(words)


def _node_table(report: Json) -> Table:
    table = _table("Node", "Release", "Units", "Free memory", "Started")
    for name, node in report["nodes"].items():
        if not node["reachable"]:
            table.add_row(Text(name), _state("unreachable"))
            continue
        memory = f"{node['memory']['available'] / 2**30:.0f}/{node['memory']['total'] / 2**30:.0f} GiB"
        release = node["release"] or "none"
        if "models" in node:
            release = (
                "\n".join(f"{model}: {report['models'][model]['nodes'][name]['release']}" for model in node["models"])
                or "none"
            )
        elif node["model"] not in (None, report["model"]):
            release += f"\n{node['model']}"
        started = _ago(node["started"]) if node["started"] else "-"
        table.add_row(Text(name), Text(release), _units(node["units"]), memory, started)
    return table


def _replica_table(report: Json) -> Table:
    table = _table("Replica", "State", "Gateway", "Detail")
    for replica in report["replicas"]:
        lines = [playbooks_to_commands(replica["detail"])]
        if traffic := replica["roce"]:
            amounts = ", ".join(human(half["sent"] + half["received"]) for half in traffic["bytes"].values())
            lines.append(f"RoCE: {_HALVES[traffic['halves']]} ({amounts})")
        nodes = report["models"][replica["model"]]["nodes"] if "model" in replica else report["nodes"]
        restarts = [found for name in replica["nodes"] if (found := nodes.get(name, {}).get("last_restart"))]
        if last := max(restarts, key=lambda found: found["time"], default=None):
            lines.append(f"last restart {_ago(last['time'])}: {last['reason']}")
        route = _state(replica["gateway"]) + (f", {replica['requests']} open" if replica["requests"] else "")
        title = f"{replica['model']}: " if "model" in replica else ""
        table.add_row(Text(title + " ".join(replica["nodes"])), _state(replica["state"]), route, Text("\n".join(lines)))
    return table


def _deployed_by(report: Json) -> str:
    """Name the version that deployed the cluster: per node if they differ, and with ours if that is different."""
    nodes: dict[str, list[str]] = {}
    for name, node in report["nodes"].items():
        if node["deployed_by"]:
            nodes.setdefault(node["deployed_by"], []).append(name)
    if len(nodes) > 1:
        return "; ".join(f"{version} on {', '.join(names)}" for version, names in nodes.items())
    version, ours = report["deployed_by"], versions.of_collection()
    return ours if version == ours else f"{version} (this is {ours})"


def show(report: Json, console: Console | None = None) -> None:
    console = console or Console()
    top = _table("", "")
    top.add_row("Cluster", _state(report["state"]))
    for name, model in report.get("models", {}).items():
        top.add_row(Text(name), _state(model["state"]) + Text(f" ({model['kind']})" if model["kind"] else ""))
    for title, key in (("Model", "model"), ("Kind", "kind"), ("Endpoint", "url")):
        if report[key] and (key == "url" or "models" not in report):
            top.add_row(title, Text(report[key]))
    if report.get("address_on"):
        top.add_row("Address on", Text(", ".join(report["address_on"])))
    if report.get("deployed_by"):
        top.add_row("Deployed by", Text(f"gb10.cluster {_deployed_by(report)}"))
    parts: list[Table | Text] = [top, _node_table(report)]
    parts += [_replica_table(report)] if report["replicas"] else []
    is_intended = report["state"] in ("serving", "on_request", "stopped", "not_deployed", "lent")
    hint = [] if is_intended else ["`gb10 doctor` looks for the cause."]
    if notes := report["notes"] + hint:
        parts.append(Text(playbooks_to_commands("\n".join(notes)), "yellow"))
    for number, part in enumerate(parts):
        if number:
            console.print()
        console.print(part)
