"""Read a node's interfaces and routes, and who else configures the QSFP ports."""

import ipaddress
import json
import os
import re
import shutil
from pathlib import Path

from ..base import models, unit_files
from ..base.process import SYSTEM_PATH, run
from ..base.store import read_text
from ..host import floating
from ..schema import paths
from ..schema.facts import Interface, Network, Route
from . import foreign_engines, netplan
from .adoption import ForeignFiles
from .foreign_config import Device

FABRIC_UNDO = paths.STATE / "fabric-undo.json"


def interfaces() -> dict[str, Interface]:
    rdma = {entry.name: entry.parents[2].name for entry in Path("/sys/class/infiniband").glob("*/device/net/*")}
    floating_address = place.address if (place := floating.configured()) else None
    return {
        link["ifname"]: Interface(
            up="UP" in link["flags"],
            carrier="LOWER_UP" in link["flags"],
            mtu=link["mtu"],
            addresses=[f"{each['local']}/{each['prefixlen']}" for each in held],
            leased=any(each.get("dynamic") for each in held[:1]),
            rdma=rdma.get(link["ifname"]),
        )
        for link in json.loads(run(["ip", "-json", "address", "show"]))
        for held in [
            [each for each in link["addr_info"] if each.get("family") == "inet" and each["local"] != floating_address]
        ]
    }


def _routes() -> list[Route]:
    """Return the unicast IPv4 routes of every table: a VPN keeps its own."""
    listing = json.loads(run(["ip", "-json", "-4", "route", "show", "table", "all"]) or "[]")
    listing.sort(key=lambda route: ("table" in route, route.get("metric", 0)))
    return [
        Route(network=route["dst"], interface=hop["dev"])
        for route in listing
        if route.get("type", "unicast") == "unicast"
        for hop in route.get("nexthops", [route])
        if "dev" in hop
    ]


def _ssh_address() -> str | None:
    """Return the local address of the SSH connection that we run under. sudo hides it, so read parent processes."""
    pid = os.getpid()
    while pid > 1:
        found = re.search(r"(?:^|\0)SSH_CONNECTION=\S+ \d+ (\S+) ", read_text(Path(f"/proc/{pid}/environ")) or "")
        if found:
            return found[1].removeprefix("::ffff:")
        parent = re.search(r"^PPid:\s+(\d+)", read_text(Path(f"/proc/{pid}/status")) or "", re.MULTILINE)
        pid = int(parent[1]) if parent else 0
    return None


def foreign_files() -> ForeignFiles:
    """Return the other netplan files and profiles. netplan would add their addresses to ours."""
    devices = []
    for link in json.loads(run(["ip", "-json", "-details", "link", "show"])):
        folder, kind = Path("/sys/class/net", link["ifname"]), link.get("linkinfo", {}).get("info_kind")
        if link.get("link_type") == "ether" and kind in (None, "veth") and not (folder / "wireless").exists():
            driver = (folder / "device/driver").resolve().name if (folder / "device/driver").exists() else ""
            devices.append(Device(link["ifname"], link.get("permaddr", link["address"]), driver))
    return ForeignFiles(devices)


def stacked() -> dict[str, list[str]]:
    """Return the interfaces under each bond, bridge or VLAN."""
    below: dict[str, list[str]] = {}
    for link in json.loads(run(["ip", "-json", "link", "show"])):
        if link.get("master"):
            below.setdefault(link["master"], []).append(link["ifname"])
        if link.get("link"):
            below.setdefault(link["ifname"], []).append(link["link"])
    return below


def interface_towards(network: Network, address: str) -> str | None:
    """Return the interface whose subnet contains an address. If several do, prefer the best default route's."""
    wanted, known = ipaddress.ip_address(address), network["interfaces"]
    for name in (*network["default_interfaces"], *known):
        found = known.get(name)
        if found and found["carrier"] and any(wanted in ipaddress.ip_network(c, False) for c in found["addresses"]):
            return name
    return None


def observe(api_address: str | None = None) -> Network:
    """Read the network. An `api_address` that the node has not been given yet is looked for on the LAN."""
    routes, others = _routes(), foreign_files()
    network = Network(
        interfaces=interfaces(),
        routes=[route for route in routes if route["network"] != "default"],
        default_interfaces=[route["interface"] for route in routes if route["network"] == "default"],
        ssh_address=_ssh_address(),
        has_netplan=shutil.which("netplan", path=SYSTEM_PATH) is not None,
        netplan=read_text(paths.NETPLAN),
        sysctl=read_text(paths.SYSCTL),
        netplan_unconfirmed=FABRIC_UNDO.exists(),
        foreign=others.foreign(),
        addressless=others.addressless(),
        netplan_fault=netplan.fault(),
        stacked=stacked(),
        foreign_engines=foreign_engines.running(models.from_all(unit_files.foreign_units)),
    )
    if present := floating.observe():
        network["floating"] = present
    is_new = not present or present["address"] != api_address
    if api_address and is_new and (interface := interface_towards(network, api_address)):
        network["address_owner"] = floating.owner(floating.Place(api_address, interface))
    return network
