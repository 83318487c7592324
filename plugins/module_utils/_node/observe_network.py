"""Read a node's interfaces and routes, and who else configures the QSFP ports."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path

from . import paths
from .facts import Interface, Network, Route
from .hardware import PORT_OF
from .process import SYSTEM_PATH, run
from .store import read_text

NETPLAN_FOLDERS = ("lib/netplan", "etc/netplan", "run/netplan")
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


def _foreign() -> dict[str, list[str]]:
    """Other netplan files that name a QSFP interface. netplan adds their addresses to ours."""
    found = {}
    for folder in NETPLAN_FOLDERS:
        for path in sorted(Path("/", folder).glob("*.yaml")):
            words = set(re.findall(r"\w+", re.sub(r"#.*", "", read_text(path) or "")))
            if path != paths.NETPLAN and words & PORT_OF.keys():
                found[str(path)] = sorted(words & PORT_OF.keys())
    return found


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
        foreign=_foreign(),
    )
