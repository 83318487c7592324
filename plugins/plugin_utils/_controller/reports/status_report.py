"""Combine the nodes' states into one model's status report. Pure."""

from collections.abc import Iterator, Mapping

from ....module_utils._node.base.run_lock import watchdog_name
from ....module_utils._node.schema.hardware import PORTS
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.unit_names import UNITS
from ....module_utils._node.schema.update_records import MAINTENANCE
from ....module_utils._node.watchdog.places import UNIT as WATCHDOG
from ..config.settings import ModelSettings, SharedSettings
from ..plan import plan, service_plan
from ..plan.network import ring
from ..rollout.leaving import removal_advice
from . import gateways, server_name

WORKING = ("serving", "busy")
LENT = "lent"  # the state of a replica with a lent node, and of a model that has no other
ON_REQUEST = "on_request"  # the state of such a model that is not loaded
_MIN_TRAFFIC_BYTES = 4096  # more than acknowledgements alone


def ranks(node: Json) -> dict[str, Json]:
    """Return the states of a node's Ray and vLLM units."""
    return {unit: state for unit, state in node["units"].items() if unit in UNITS}


def in_past_tense(reason: str) -> str:
    """Put the watchdog's reason for a restart in the past tense, since a missing node may be back by now."""
    return reason.replace(" does not answer", " was out of reach").replace(" is frozen", " was frozen")


def _watchdog_verdict(node: Json, nodes: Mapping[str, Json]) -> Json | None:
    """Return a watchdog's verdict, without what the nodes' own answers show to be stale or too broad."""
    found = node["watchdog"]
    if not found or (found["state"] != "gave_up" and node["units"].get(WATCHDOG, {}).get("state") != "active"):
        return None
    detail = found["detail"] or ""
    if found["state"] != "waiting":
        return {**found, "detail": in_past_tense(detail)}
    if (name := found.get("missing")) in nodes:
        state = nodes[name]["units"].get(WATCHDOG, {}).get("state", "not installed")
        why = "cannot be reached by the lead's" if state == "active" else f"is {state}"
        detail = detail.replace(f"{name} does not answer", f"the watchdog on {name} {why}")
    return {**found, "detail": detail}


def _state(members: list[str], nodes: Mapping[str, Json], routed: bool) -> tuple[str, str]:
    """Return a replica's state, and the reason for it."""
    if silent := [name for name in members if name not in nodes]:
        return "unknown", f"{', '.join(silent)} did not answer"
    if bare := [name for name in members if not nodes[name]["deployment"]]:
        return "down", f"nothing is deployed on {', '.join(bare)}"
    token = nodes[members[0]]["token"] or {"state": "down", "detail": "the engine could not be asked"}
    if token["state"] in WORKING and not routed and any(nodes[name]["attempt"] for name in members):
        return "unproved", "it makes tokens, and gets no requests until it has passed the proof"
    if token["state"] in WORKING:
        return token["state"], token["detail"]
    if change := next(filter(None, (ring.moved(name, nodes[name]) for name in members)), None):
        return "down", change
    verdicts = [_watchdog_verdict(nodes[name], nodes) for name in members]
    watchdogs, lead = {found["state"]: found["detail"] for found in verdicts if found}, verdicts[0]
    units = {f"{unit} on {name}": state for name in members for unit, state in ranks(nodes[name]).items()}
    idle = {name: state["state"] for name, state in units.items() if state["state"] != "active"}
    if "gave_up" in watchdogs:
        return "gave_up", watchdogs["gave_up"] or "the watchdog has given up"
    if units and all(state["state"] in ("inactive", "failed") and not state["enabled"] for state in units.values()):
        return "stopped", "its units are stopped and disabled"
    if "recovering" in watchdogs:
        return "recovering", watchdogs["recovering"] or "the watchdog is restarting it"
    if idle and lead and lead["state"] == "waiting":
        return "recovering", lead["detail"]
    if idle:
        return "down", ", ".join(f"{name} is {state}" for name, state in idle.items())
    if lead and lead.get("is_delayed"):
        return "busy" if lead["state"] == "serving" else "loading", lead["detail"]
    if token["state"] == "down" and not token.get("listens"):
        restarts = max((state["restarts"] for state in units.values()), default=0)
        return "loading", "no answer yet" + (f", after {restarts} restarts" if restarts else "")
    return token["state"], token["detail"]


def roce(moved: Mapping[str, Json]) -> Json | None:
    """Sum up the RDMA traffic. `halves` says whether both halves of the ports in use carry it, one or none."""
    if not moved:
        return None
    moving = {name for name, found in moved.items() if found["sent"] + found["received"] >= _MIN_TRAFFIC_BYTES}
    idle = [half for port in PORTS if moving & set(port) for half in port if half not in moving]
    return {"halves": "one" if idle else "both" if moving else "none", "idle": idle, "bytes": dict(moved)}


def _replicas(settings: SharedSettings, nodes: Mapping[str, Json]) -> Iterator[Json]:
    groups: dict[str, list[str]] = {}
    for node in nodes.values():
        if node["deployment"] and (node["deployment"]["leads"] or node["deployment"]["nodes"][0] not in groups):
            groups[node["deployment"]["nodes"][0]] = node["deployment"]["nodes"]
    front = gateways.active_gateway(settings, nodes)
    routes = (nodes.get(front, {}).get("gateway") or {}).get("replicas", {})
    for lead in routes:
        groups.setdefault(lead, [lead])
    for lead, members in groups.items():
        route, lent = routes.get(lead), [name for name in members if name in settings.lent]
        is_routed = not route["held"] if route else front not in nodes
        state, detail = (LENT, f"{', '.join(lent)} is lent") if lent else _state(members, nodes, is_routed)
        yield {
            "lead": lead,
            "nodes": members,
            "state": state,
            "detail": detail,
            "gateway": "absent" if not route else "held" if route["held"] else "up" if route["up"] else "down",
            "requests": route["requests"] if route else 0,
            "roce": roce((nodes.get(lead, {}).get("token") or {}).get("roce", {})),
        }


def describe_node(found: Json) -> Json:
    deployed, restart = found["deployment"] or {}, (found["watchdog"] or {}).get("last_restart")
    return {
        "reachable": True,
        **{key: deployed.get(key) for key in ("release", "version", "model")},
        "replica": deployed["nodes"][0] if deployed else None,
        "units": found["units"],
        "memory": found["memory"],
        "started": max((state["started"] for state in ranks(found).values() if state["started"]), default=None),
        "watchdog": (found["watchdog"] or {}).get("state"),
        "last_restart": restart and {**restart, "reason": in_past_tense(restart["reason"])},
    }


def cut_off(head: str, nodes: Mapping[str, Json]) -> str:
    """Describe an interrupted change and what the head's watchdog did about it, or return an empty string."""
    if any(node["run"] not in (None, watchdog_name(head)) for node in nodes.values()):
        return ""
    told = nodes.get(head, {}).get("cut_off")
    if intent := next((node["attempt"] for node in nodes.values() if node["attempt"]), None):
        finishing = "The same command, or start.yml," if intent == MAINTENANCE else "site.yml or rollback.yml"
        words = (f"A {intent} was left unfinished.", f"{finishing} finishes it.", told)
        return " ".join(filter(None, words))
    return f"The last run was cut off. {told}" if told else ""


def unreachable_notes(settings: SharedSettings, silent: Mapping[str, str]) -> list[str]:
    """Return a note for each node that did not answer."""
    return [
        f"{name} did not answer: {why.rstrip('.')}.{removal_advice(name, settings.names)}"
        for name, why in silent.items()
    ]


def node_notes(nodes: Mapping[str, Json]) -> Iterator[str]:
    """Yield the notes that are about a node or the run, and so hold for every model."""
    runs = dict.fromkeys(node["run"] for node in nodes.values() if node["run"])
    yield from (f"A run is under way: {who}." for who in runs)
    yield from (fault for _, fault in gateways.faults(nodes))
    for name, node in nodes.items():
        yield from (f"{name}: {error}" for error in node["errors"])
        for warning in map(str, server_name.ended((node["gateway"] or {}).get("certificate"))):
            yield f"{name}: {warning[0].lower()}{warning[1:]}"
        for job, found in node["jobs"].items():
            if found["state"] == "running":
                yield f"{name}: the {job} step is running: {found['step']}."
        if node["deployment"] and (change := ring.moved(name, node)):
            yield f"{change}. {ring.MOVED_FIX}"


def _model_notes(settings: ModelSettings, nodes: Mapping[str, Json], replicas: list[Json]) -> Iterator[str]:
    if ending := cut_off(settings.head.name, nodes):
        yield ending
    for name, node in nodes.items():
        if not (deployed := node["deployment"]):
            yield from [f"{name}: nothing is deployed. Run site.yml."] * (name in settings.members and settings.serves)
            continue
        asked = settings.image if settings.runtime == "container" else settings.vllm_version
        if (has := deployed.get("image", deployed["version"])) != asked:
            yield f"The inventory asks for vLLM {asked}, and {has} is deployed."
        model, has = (
            (settings.model, deployed["weights"])
            if settings.name
            else (service_plan.served_as(settings), deployed["model"])
        )
        if model != has:
            yield f"The inventory asks for the model {model}, and {has} is deployed."
    if len({node["deployment"]["release"] for node in nodes.values() if node["deployment"]}) > 1:
        yield "The nodes have different releases."
    for replica in replicas:
        traffic = replica["roce"] or {"halves": None}
        if traffic["halves"] == "one":
            yield f"{replica['lead']}: no RDMA traffic on {', '.join(traffic['idle'])}. Run `gb10 check --bandwidth`."
        elif traffic["halves"] == "none":
            yield f"{replica['lead']}: tokens came without RDMA traffic, so NCCL uses TCP. Run `gb10 check`."


def _url(settings: SharedSettings, front: Json) -> str | None:
    if not (gateway := front.get("gateway")) or not front["network"]:
        return None
    by_address = plan.url(settings, front["network"], gateway["port"], gateway["tls"])
    return server_name.url(settings, by_address, gateway.get("certificate"))


def make(settings: ModelSettings, nodes: Mapping[str, Json], silent: Mapping[str, str]) -> Json:
    """Make the status report from the `nodes` that answered and the errors of the `silent` ones."""
    concerned = {*settings.gateways, *settings.members, *(name for name, node in nodes.items() if node["deployment"])}
    nodes = {name: nodes[name] for name in settings.names if name in nodes and name in concerned}
    silent = {name: why for name, why in silent.items() if name in concerned}
    replicas, front = list(_replicas(settings, nodes)), nodes.get(gateways.active_gateway(settings, nodes), {})
    serving = [each for each in replicas if each["state"] in WORKING and each["gateway"] == "up"]
    active = [each for each in replicas if each["state"] != LENT]
    states = {"down" if each["state"] in WORKING else each["state"] for each in active}
    if serving and not gateways.is_unreachable(nodes):
        whole = len(serving) == len(active) and not silent and not any(gateways.faults(nodes))
        state = "serving" if whole and all(nodes[name]["deployment"] for name in settings.members) else "degraded"
    elif silent:
        state = "unknown"
    elif not active and {*settings.lent} & {*settings.all_members}:
        state = LENT
    else:
        state = "not_deployed" if not states else states.pop() if len(states) == 1 else "down"
    return {
        "ok": state in ("serving", LENT),
        "state": state,
        "url": _url(settings, front),
        "address_on": gateways.holders(nodes),
        "model": next((node["deployment"]["model"] for node in nodes.values() if node["deployment"]), None),
        "kind": next(filter(None, ((node["token"] or {}).get("kind") for node in nodes.values())), None),
        "nodes": {
            name: describe_node(nodes[name]) if name in nodes else {"reachable": False, "error": silent[name]}
            for name in settings.names
            if name in concerned
        },
        "replicas": replicas,
        "notes": [
            *unreachable_notes(settings, silent),
            *dict.fromkeys([*node_notes(nodes), *_model_notes(settings, nodes, replicas)]),
        ],
    }
