"""How a cluster gets from what runs now to the plan: when netplan may run, whether serving pauses, who has left."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from netaddr import IPNetwork

from ...module_utils._node.facts import Facts
from ...module_utils._node.store import Json
from .findings import Finding
from .settings import Settings

Timing = Literal["now", "after_stop", "at_restart"]


def is_serving(facts: Mapping[str, Facts]) -> bool:
    return any(node["state"]["running"] for node in facts.values())


def _can_wait(node: Facts, change: Json) -> bool:
    """Whether the new addresses can be lent without touching an interface or subnet that the model uses."""
    used = set().union(
        *(unit["needs"]["addresses"] for unit in (node["state"]["deployment"] or {}).get("units", {}).values())
    )
    return not any(
        (name == interface and address.partition("/")[0] in used and address != wanted)
        or (name != interface and IPNetwork(address).cidr == IPNetwork(wanted).cidr)
        for interface, wanted in change["addresses"].items()
        for name, found in node["network"]["interfaces"].items()
        for address in found["addresses"]
    )


def fabric_timing(facts: Mapping[str, Facts], changes: Mapping[str, Json | None]) -> dict[str, Timing]:
    """For each node whose fabric changes: netplan never runs there while one of our units does."""
    changing = {name: change for name, change in changes.items() if change}
    busy = [name for name in changing if facts[name]["state"]["running"]]
    later: Timing = "at_restart" if all(_can_wait(facts[name], changing[name]) for name in busy) else "after_stop"
    return {name: later if name in busy else "now" for name in changing}


def departed(settings: Settings, facts: Mapping[str, Facts]) -> list[str]:
    """The nodes of the deployed cluster that the plan no longer has."""
    deployed = {name for node in facts.values() for name in (node["state"]["deployment"] or {}).get("cluster", ())}
    return sorted(deployed - set(settings.names))


def findings(settings: Settings, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    for name in departed(settings, facts):
        if name != settings.remove:
            yield Finding(
                "membership",
                "warn",
                f"{name} was part of this cluster and is no longer in the inventory. Unless it was only renamed, it "
                "still has our units, secrets and fabric addresses.",
                f"To clean it, put it back and run remove_node.yml -e spark_remove={name}.",
            )


def pauses(facts: Mapping[str, Facts], deployments: Mapping[str, Json], jobs: Mapping[str, Mapping[str, Json]]) -> bool:
    """Whether a model that is serving has to restart for its command, its environment or a repaired release."""
    return is_serving(facts) and any(
        (facts[name]["state"]["deployment"] or {}).get("units") != wanted["units"]
        or jobs[name].get("release", {}).get("install")
        for name, wanted in deployments.items()
    )
