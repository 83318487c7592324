"""Plan the move from what runs now to the plan: when netplan may run, whether serving pauses, which nodes left."""

from collections.abc import Iterator, Mapping
from typing import Literal, cast

from netaddr import IPNetwork

from ....module_utils._node.base import owners_env
from ....module_utils._node.schema.deployments import Deployment
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.job_specs import FabricChange
from ..config.findings import Finding
from ..config.settings import Settings

Timing = Literal["now", "after_stop", "at_restart"]


def deployment_of(node: Facts) -> Deployment | None:
    """Return the deployment that a node has reported, in which secret values are masked."""
    return cast(Deployment | None, node["state"]["deployment"])


def runs(facts: Mapping[str, Facts]) -> bool:
    return any(node["state"]["running"] for node in facts.values())


def serves(facts: Mapping[str, Facts]) -> bool | None:
    """Tell whether clients get answers. None if nothing is deployed, or the gateway is on none of these nodes."""
    deployed = {name: document for name, node in facts.items() if (document := deployment_of(node))}
    idle = {name for name, document in deployed.items() if {*document["units"]} - {*facts[name]["state"]["running"]}}
    if deployed and all(idle & {*document["nodes"]} for document in deployed.values()):
        return False
    verdicts = [found for name in deployed if (found := facts[name]["state"].get("gateway_serves")) is not None]
    return any(verdicts) if verdicts else None


def _can_wait(node: Facts, change: FabricChange) -> bool:
    """Tell whether temporary addresses can be set without touching an interface or subnet that the model uses."""
    units = document["units"].values() if (document := deployment_of(node)) else ()
    used = {address for unit in units for address in unit["needs"]["addresses"]}
    return not any(
        (name == interface and address.partition("/")[0] in used and address != wanted)
        or (name != interface and IPNetwork(address).cidr == IPNetwork(wanted).cidr)
        for interface, wanted in change["addresses"].items()
        for name, found in node["network"]["interfaces"].items()
        for address in found["addresses"]
    )


def fabric_timing(
    facts: Mapping[str, Facts], changes: Mapping[str, FabricChange | None], one_model: bool = True
) -> dict[str, Timing]:
    """Return when netplan may run on each node whose fabric changes. It never runs while one of our units does.

    Several models restart one after the other, so there is no moment in their restart at which none runs.
    """
    changing = {name: change for name, change in changes.items() if change}
    busy = [name for name in changing if facts[name]["state"]["running"]]
    can_wait = one_model and all(_can_wait(facts[name], changing[name]) for name in busy)
    later: Timing = "at_restart" if can_wait else "after_stop"
    return {name: later if name in busy else "now" for name in changing}


def departed(settings: Settings, facts: Mapping[str, Facts]) -> list[str]:
    """Return the nodes of the deployed cluster that the plan no longer has."""
    deployed = {name for document in map(deployment_of, facts.values()) if document for name in document["cluster"]}
    return sorted(deployed - set(settings.all_names))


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


def _units_differ(node: Facts, wanted: Deployment) -> bool:
    """Tell whether a node's units differ from the wanted ones, as far as its masked report shows."""
    if not (deployed := deployment_of(node)):
        return True
    units = owners_env.masked_units(wanted["units"], deployed.get("public_env", ()))
    return deployed["units"] != units or node["state"].get("owners_env_differs", False)


def pauses(facts: Mapping[str, Facts], deployments: Mapping[str, Deployment], repaired: bool) -> bool:
    """Tell whether a model that is serving has to restart for its command, its environment or a repaired release."""
    leaves = any(node["state"]["running"] for name, node in facts.items() if name not in deployments)
    differs = any(_units_differ(facts[name], wanted) for name, wanted in deployments.items())
    return runs(facts) and (repaired or leaves or differs)
