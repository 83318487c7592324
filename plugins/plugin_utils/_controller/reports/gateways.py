"""Find the gateway that clients reach, and the faults of the floating address (spark_api_address). Pure."""

from collections.abc import Iterator, Mapping

from ....module_utils._node.schema.json_values import Json
from ..config.settings import SharedSettings


def _floating(nodes: Mapping[str, Json]) -> dict[str, Json]:
    return {name: found for name, node in nodes.items() if (found := (node.get("network") or {}).get("floating"))}


def holders(nodes: Mapping[str, Json]) -> list[str]:
    """Return the nodes that have the floating address now."""
    return [name for name, found in _floating(nodes).items() if found["is_here"]]


def active_gateway(settings: SharedSettings, nodes: Mapping[str, Json]) -> str:
    """Return the node whose gateway clients reach now, or would reach."""
    return [*holders(nodes), *_floating(nodes), settings.first.name][0]


def is_unreachable(nodes: Mapping[str, Json]) -> bool:
    """Tell whether there is a floating address, and none of these nodes has it."""
    return bool(_floating(nodes)) and not holders(nodes)


def faults(nodes: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    """Yield each node that keeps the floating address from working or moving, with a message that names it first."""
    for name in _floating(nodes):
        units = nodes[name]["units"]
        for unit in ("gb10-gateway", "gb10-router", "gb10-address"):
            if unit in units and (state := units[unit]["state"]) != "active":
                yield name, f"{name} cannot take the API's address, because {unit} is {state}."
    first, *others = holders(nodes) or list(_floating(nodes)) or [""]
    if is_unreachable(nodes):
        yield first, f"{first} does not have the API's address, nor does any other node that answers."
    elif others:
        yield first, f"{first} has the API's address, and so has {', '.join(others)}: the LAN keeps them apart."
