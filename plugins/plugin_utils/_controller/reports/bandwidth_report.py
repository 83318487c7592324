"""Choose the fabric links whose bandwidth is measured, and judge the results."""

from collections.abc import Mapping

from ....module_utils._node.network.bandwidth import TIMEOUT
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Finding
from ..plan.network.fabric_plan import interface_with
from ..plan.network.firewall_plan import FIRST_BANDWIDTH_PORT

_HEALTHY = (92, 112)
_BROKEN_GBPS = 46  # half of the healthy range's lower end
_REBOOT = "reboot both nodes with the cable in"


def _holder(node: Facts | None, address: str) -> str | None:
    return interface_with(node["network"], address) if node else None


def _link(name: str, path: Json, facts: Mapping[str, Facts]) -> Json | None:
    """Return a planned path with its devices, if both ends answer and have their addresses."""
    theirs = _holder(facts.get(path["node"]), path["address"])
    if not theirs or _holder(facts[name], path["source"]) != path["interface"]:
        return None
    device = facts[name]["network"]["interfaces"][path["interface"]]["rdma"]
    peer_device = facts[path["node"]]["network"]["interfaces"][theirs]["rdma"]
    transport = "rdma" if device and peer_device else "tcp"
    return {**path, "client": name, "device": device, "peer_device": peer_device, "transport": transport}


def requests(paths: Mapping[str, list[Json]], facts: Mapping[str, Facts]) -> dict[str, Json]:
    """Return each node's bandwidth tests. The nodes must run them one after another.

    The interfaces are paired, so that n nodes on a switch need about n measurements.
    """
    made: dict[str, Json] = {name: {"serve": [], "measure": [], "skipped": []} for name in facts}
    covered: set[str] = set()
    count = 0
    for name in facts:
        own = paths.get(name, [])
        for source, interface in {path["source"]: path["interface"] for path in own}.items():
            if source in covered:
                continue
            links = [link for path in own if path["source"] == source and (link := _link(name, path, facts))]
            if not links:
                made[name]["skipped"].append(interface)
                continue
            best = min(links, key=lambda link: (link["transport"] != "rdma", link["address"] in covered))
            best["port"] = FIRST_BANDWIDTH_PORT + count
            count += 1
            covered |= {source, best["address"]}
            made[name]["measure"].append(best)
            made[best["node"]]["serve"].append(best)
    lifetime = 120 + count * TIMEOUT + 10 * len(facts)
    return {name: {**request, "lifetime": lifetime} for name, request in made.items()}


def _judge(name: str, result: Json) -> Finding:
    route = f"from {result['interface']} to {result['node']} ({result['address']})"
    if "error" in result:
        message = f"No {result['transport'].upper()} test ran {route}: {result['error'].rstrip('.')}."
        remedy = f"Check the cable, the MTU, and that no firewall blocks TCP port {result['port']}."
        return Finding("bandwidth", "fail", message, remedy, name)
    gbps = result["gbps"]
    if result["transport"] == "tcp":
        message = f"TCP moves {gbps:.1f} Gb/s {route}. One TCP stream is bound by the CPU, so it is not judged."
        return Finding("bandwidth", "ok", message, node=name)
    message = f"RDMA moves {gbps:.1f} Gb/s {route}; a healthy half moves {_HEALTHY[0]} to {_HEALTHY[1]}."
    if gbps >= _HEALTHY[0]:
        return Finding("bandwidth", "ok", message, node=name)
    if gbps < _BROKEN_GBPS:
        remedy = f"A cable that was plugged in while running gives 8 to 25 Gb/s: {_REBOOT}."
        return Finding("bandwidth", "fail", message, remedy, name)
    return Finding("bandwidth", "warn", message, f"Measure again while no model is busy; if it stays, {_REBOOT}.", name)


def findings(results: Mapping[str, list[Json]]) -> list[Finding]:
    without_tool = {result["port"] for own in results.values() for result in own if "missing" in result}
    found = []
    for name, own in results.items():
        for result in own:
            if "skipped" in result:
                message = f"{result['interface']} was not measured: it has no address yet, or no peer that has one."
                found.append(Finding("bandwidth", "skipped", message, "Bring all nodes up, and run site.yml.", name))
            elif "missing" in result:
                message = f"Its links cannot be measured without {result['missing']}."
                found.append(
                    Finding("bandwidth", "unknown", message, f"Run `sudo apt install {result['missing']}`.", name)
                )
            elif result["port"] not in without_tool:
                found.append(_judge(name, result))
    return list(dict.fromkeys(found))
