"""Read a node's interfaces and routes, and who else configures the QSFP ports."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path

from . import deployment, foreign_engines, paths
from .adoption import Survey
from .claims import Device
from .facts import Interface, Network, Route
from .process import SYSTEM_PATH, run
from .store import read_text

FABRIC_JOURNAL = paths.STATE / "fabric-undo.json"


def interfaces() -> dict[str, Interface]:
    rdma = {entry.name: entry.parents[2].name for entry in Path("/sys/class/infiniband").glob("*/device/net/*")}
    return {
        link["ifname"]: Interface(
            up="UP" in link["flags"],
            carrier="LOWER_UP" in link["flags"],
            mtu=link["mtu"],
            addresses=[f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a.get("family") == "inet"],
            rdma=rdma.get(link["ifname"]),
        )
        for link in json.loads(run(["ip", "-json", "address", "show"]))
    }


def _routes() -> list[Route]:
    """Unicast IPv4 routes of every table: a VPN keeps its own."""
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
    """The local address of the SSH connection that we run under. sudo hides it, so ask our ancestors."""
    pid = os.getpid()
    while pid > 1:
        found = re.search(r"(?:^|\0)SSH_CONNECTION=\S+ \d+ (\S+) ", read_text(Path(f"/proc/{pid}/environ")) or "")
        if found:
            return found[1].removeprefix("::ffff:")
        parent = re.search(r"^PPid:\s+(\d+)", read_text(Path(f"/proc/{pid}/status")) or "", re.MULTILINE)
        pid = int(parent[1]) if parent else 0
    return None


def survey() -> Survey:
    """Other netplan files and profiles. netplan would add their addresses to ours."""
    devices = []
    for link in json.loads(run(["ip", "-json", "-details", "link", "show"])):
        folder, kind = Path("/sys/class/net", link["ifname"]), link.get("linkinfo", {}).get("info_kind")
        if link.get("link_type") == "ether" and kind in (None, "veth") and not (folder / "wireless").exists():
            driver = (folder / "device/driver").resolve().name if (folder / "device/driver").exists() else ""
            devices.append(Device(link["ifname"], link.get("permaddr", link["address"]), driver))
    return Survey(devices)


def stacked() -> dict[str, list[str]]:
    below: dict[str, list[str]] = {}
    for link in json.loads(run(["ip", "-json", "link", "show"])):
        if link.get("master"):
            below.setdefault(link["master"], []).append(link["ifname"])
        if link.get("link"):
            below.setdefault(link["ifname"], []).append(link["link"])
    return below


def observe() -> Network:
    routes = _routes()
    return Network(
        interfaces=interfaces(),
        routes=[route for route in routes if route["network"] != "default"],
        default_interfaces=[route["interface"] for route in routes if route["network"] == "default"],
        ssh_address=_ssh_address(),
        has_netplan=shutil.which("netplan", path=SYSTEM_PATH) is not None,
        netplan=read_text(paths.NETPLAN),
        sysctl=read_text(paths.SYSCTL),
        netplan_unconfirmed=FABRIC_JOURNAL.exists(),
        foreign=survey().foreign(),
        stacked=stacked(),
        foreign_engines=foreign_engines.running(deployment.foreign_units()),
    )
