"""Derive the cluster's state from the nodes' readings, without I/O. A node that does not answer has no reading."""

from collections.abc import Mapping, Sequence

from ..schema.json_values import Json
from ..schema.metrics_records import LeadReport, Reading, Replica, Settings

STATES = ("serving", "starting", "recovering", "held", "stopped", "gave_up", "down", "unknown")
Readings = Mapping[str, Reading]
Lent = Mapping[str, Mapping[str, Sequence[str]]]  # as `decisions.LENT` describes it


def _state(led: LeadReport, booted: float, routes: Sequence[Json]) -> tuple[str, str]:
    watchdog = led["watchdog"] or {"state": "", "detail": "", "last_restart": None}
    verdict, detail, restart = watchdog["state"], watchdog["detail"], watchdog["last_restart"]
    if verdict == "gave_up":
        return verdict, detail
    if verdict in ("recovering", "waiting") or (verdict == "loading" and restart and restart["time"] > booted):
        return "recovering", detail
    if any(route["held"] for route in routes):
        return "held", "A change has taken it out of service."
    if verdict == "stopped" or not led["is_enabled"]:
        return "stopped", detail
    if verdict == "loading":
        return "starting", detail
    if any(route["up"] for route in routes):
        return "serving", detail
    return "down", detail or "No gateway sends it requests."


def replicas(settings: Settings, readings: Readings, lent: Lent) -> list[Replica]:
    """Return each replica that its lead or a gateway knows of, except for those on a lent node."""
    routes: dict[tuple[str, str], list[Json]] = {
        (slot, name): [] for name in readings for slot in readings[name]["led"]
    }
    for slot, table in (entry for reading in readings.values() for entry in reading["routes"].items()):
        for lead in table.keys() & settings["nodes"].keys():
            routes.setdefault((slot, lead), []).append(table[lead])
    found = []
    for (slot, lead), seen in sorted(routes.items()):
        led = readings[lead]["led"].get(slot) if lead in readings else None
        if lent.keys() & set(led["nodes"] if led else [lead]):
            continue
        state, detail = (
            _state(led, readings[lead]["booted"], seen) if led else ("unknown", f"{lead} has not reported on it.")
        )
        found.append(Replica(model=settings["models"].get(slot, slot), node=lead, state=state, detail=detail, led=led))
    return found


def is_planned(readings: Readings) -> bool:
    """Tell whether an outage is to be expected: a run is switching or rebooting nodes, or all have just booted."""
    nodes = readings.values()
    is_changing = any(node["has_run"] for node in nodes) and any(node["is_changing"] for node in nodes)
    return is_changing or (bool(nodes) and all(node["is_new"] for node in nodes))


def without_lent_links(readings: Readings, lent: Lent) -> dict[str, Reading]:
    """Return the readings without the ports that are cabled to a lent node, which may be off."""
    idle = {(peer, half) for cabled in lent.values() for peer, halves in cabled.items() for half in halves}
    return {
        name: reading
        | {"halves": {half: found for half, found in reading["halves"].items() if (name, half) not in idle}}
        for name, reading in readings.items()
    }
