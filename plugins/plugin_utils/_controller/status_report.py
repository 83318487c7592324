"""What the nodes' states add up to. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils._node.deployment import UNITS
from ...module_utils._node.hardware import PORTS
from ...module_utils._node.store import Json
from . import plan, service_plan
from .settings import Settings

WORKING = ("serving", "busy")
_MOVING_BYTES = 4096  # more than acknowledgements alone


def ranks(node: Json) -> dict[str, Json]:
    return {unit: state for unit, state in node["units"].items() if unit in UNITS}


def _state(members: list[str], nodes: Mapping[str, Json]) -> tuple[str, str]:
    """A replica's state, and the reason for it."""
    if silent := [name for name in members if name not in nodes]:
        return "unknown", f"{', '.join(silent)} did not answer"
    if bare := [name for name in members if not nodes[name]["deployment"]]:
        return "down", f"nothing is deployed on {', '.join(bare)}"
    token = nodes[members[0]]["token"] or {"state": "down", "detail": "the engine could not be asked"}
    if token["state"] in WORKING:
        return token["state"], token["detail"]
    watchdogs = {found["state"]: found["detail"] for name in members if (found := nodes[name]["watchdog"])}
    units = {f"{unit} on {name}": state for name in members for unit, state in ranks(nodes[name]).items()}
    idle = {name: state["state"] for name, state in units.items() if state["state"] != "active"}
    if "gave_up" in watchdogs:
        return "gave_up", watchdogs["gave_up"] or "the watchdog has given up"
    if units and all(state["state"] in ("inactive", "failed") and not state["enabled"] for state in units.values()):
        return "stopped", "its units are stopped and disabled"
    if "recovering" in watchdogs:
        return "recovering", watchdogs["recovering"] or "the watchdog is restarting it"
    if idle and (lead := nodes[members[0]]["watchdog"]) and lead["state"] == "waiting":
        return "recovering", lead["detail"]
    if idle:
        return "down", ", ".join(f"{name} is {state}" for name, state in idle.items())
    if token["state"] == "down" and "/health" not in token["detail"]:
        restarts = max((state["restarts"] for state in units.values()), default=0)
        return "loading", "no answer yet" + (f", after {restarts} restarts" if restarts else "")
    return token["state"], token["detail"]


def roce(moved: Mapping[str, Json]) -> Json | None:
    """`halves` is both, one or none, of the ports that carried anything."""
    if not moved:
        return None
    moving = {name for name, found in moved.items() if found["sent"] + found["received"] >= _MOVING_BYTES}
    idle = [half for port in PORTS if moving & set(port) for half in port if half not in moving]
    return {"halves": "one" if idle else "both" if moving else "none", "idle": idle, "bytes": dict(moved)}


def _replicas(settings: Settings, nodes: Mapping[str, Json]) -> Iterator[Json]:
    groups: dict[str, list[str]] = {}
    for node in nodes.values():
        if node["deployment"] and (node["deployment"]["leads"] or node["deployment"]["nodes"][0] not in groups):
            groups[node["deployment"]["nodes"][0]] = node["deployment"]["nodes"]
    routes = (nodes.get(settings.head.name, {}).get("gateway") or {}).get("replicas", {})
    for lead in routes:
        groups.setdefault(lead, [lead])
    for lead, members in groups.items():
        state, detail = _state(members, nodes)
        route = routes.get(lead)
        yield {
            "lead": lead,
            "nodes": members,
            "state": state,
            "detail": detail,
            "gateway": "absent" if not route else "held" if route["held"] else "up" if route["up"] else "down",
            "requests": route["requests"] if route else 0,
            "roce": roce((nodes.get(lead, {}).get("token") or {}).get("roce", {})),
        }


def _node(found: Json) -> Json:
    deployed = found["deployment"] or {}
    return {
        "reachable": True,
        **{key: deployed.get(key) for key in ("release", "version", "model")},
        "replica": deployed["nodes"][0] if deployed else None,
        "units": found["units"],
        "memory": found["memory"],
        "started": max((state["started"] for state in ranks(found).values() if state["started"]), default=None),
        "watchdog": (found["watchdog"] or {}).get("state"),
        "last_restart": (found["watchdog"] or {}).get("last_restart"),
    }


def _notes(settings: Settings, nodes: Mapping[str, Json], replicas: list[Json]) -> Iterator[str]:
    runs = dict.fromkeys(node["run"] for node in nodes.values() if node["run"])
    yield from (f"A run is under way: {who}." for who in runs)
    for name, node in nodes.items():
        yield from (f"{name}: {error}" for error in node["errors"])
        for job, found in node["jobs"].items():
            if found["state"] == "running":
                yield f"{name}: the {job} step is running: {found['step']}."
        if node["attempt"] and not runs:
            yield f"A {node['attempt']} was left unfinished. site.yml or rollback.yml finishes it."
        if not (deployed := node["deployment"]):
            yield f"{name}: nothing is deployed. Run site.yml."
            continue
        asked = settings.image if settings.runtime == "container" else settings.vllm_version
        if (has := deployed.get("image", deployed["version"])) != asked:
            yield f"The inventory asks for vLLM {asked}, and {has} is deployed."
        if deployed["model"] != (model := service_plan.served_as(settings)):
            yield f"The inventory asks for the model {model}, and {deployed['model']} is deployed."
    if len({node["deployment"]["release"] for node in nodes.values() if node["deployment"]}) > 1:
        yield "The nodes have different releases."
    for replica in replicas:
        traffic = replica["roce"] or {"halves": None}
        if traffic["halves"] == "one":
            yield f"{replica['lead']}: no RDMA traffic on {', '.join(traffic['idle'])}. Run `gb10 check --bandwidth`."
        elif traffic["halves"] == "none":
            yield f"{replica['lead']}: tokens came without RDMA traffic, so NCCL uses TCP. Run `gb10 check`."


def make(settings: Settings, nodes: Mapping[str, Json], silent: Mapping[str, str]) -> Json:
    """`nodes` has the states of those that answered, and `silent` the reasons of the others."""
    nodes = {name: nodes[name] for name in settings.names if name in nodes}
    replicas, head = list(_replicas(settings, nodes)), nodes.get(settings.head.name, {})
    serving = [each for each in replicas if each["state"] in WORKING and each["gateway"] == "up"]
    states = {"down" if each["state"] in WORKING else each["state"] for each in replicas}
    if serving:
        whole = len(serving) == len(replicas) and not silent and all(node["deployment"] for node in nodes.values())
        state = "serving" if whole else "degraded"
    elif silent:
        state = "unknown"
    else:
        state = "not_deployed" if not states else states.pop() if len(states) == 1 else "down"
    routed = head.get("gateway") or {}
    return {
        "ok": state == "serving",
        "state": state,
        "url": plan.url(settings, head["network"], routed["port"], routed["tls"]) if head.get("network") else None,
        "model": next((node["deployment"]["model"] for node in nodes.values() if node["deployment"]), None),
        "nodes": {
            name: _node(nodes[name]) if name in nodes else {"reachable": False, "error": silent[name]}
            for name in settings.names
        },
        "replicas": replicas,
        "notes": [
            *(f"{name} did not answer: {why}" for name, why in silent.items()),
            *dict.fromkeys(_notes(settings, nodes, replicas)),
        ],
    }
