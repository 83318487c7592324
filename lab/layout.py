"""The names, addresses and folders of one lab."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from lab.host import STATE, UsageError

LAN = "lan"
# A range reserved for documentation, so a request that is made outside the lab by mistake reaches nobody.
_NETWORK = "198.51.100"
GATEWAY = f"{_NETWORK}.1"
MIRROR_PORT = 8080
MIRROR_URL = f"http://{GATEWAY}:{MIRROR_PORT}"
MANAGEMENT = "enP7s7"
PORTS = (("enp1s0f0np0", "enP2p1s0f0np0"), ("enp1s0f1np1", "enP2p1s0f1np1"))


def node_name(number: int) -> str:
    """Return the host name of a Spark."""
    return f"spark{number}"


def node_number(node: str) -> int:
    """Return a Spark's number; the client on the management network is number 0."""
    if node == LAN:
        return 0
    if match := re.fullmatch(r"spark([1-9][0-9]?)", node):
        return int(match[1])
    raise UsageError(f"{node!r} is not a node; nodes are named spark1, spark2, ... and {LAN}")


def lan_address(host: int) -> str:
    """Return the address with this host number on the management network."""
    return f"{_NETWORK}.{host}"


def address(node: str) -> str:
    """Return a node's usual management address."""
    return lan_address(10 + node_number(node))


def mac(node: str) -> str:
    """Return the hardware address of a node's management interface."""
    return f"02:00:00:00:01:{node_number(node):02x}"


def interfaces(node: str) -> tuple[str, ...]:
    """Return the names of a node's network interfaces."""
    return (MANAGEMENT,) if node == LAN else (MANAGEMENT, *PORTS[0], *PORTS[1])


@dataclass(frozen=True)
class Layout:
    """Everything is derived from the lab's name, so `down` finds it all with no record to go by."""

    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,39}", self.name):
            raise UsageError(f"a lab's name is 1 to 40 letters, digits and '-'; {self.name!r} is not")

    @property
    def folder(self) -> Path:
        return STATE / self.name

    @property
    def lock(self) -> Path:
        return Path("/run/lock") / f"gb10-lab.{self.name}.lock"

    @property
    def inventory(self) -> Path:
        return self.folder / "inventory"

    @property
    def ssh(self) -> Path:
        return self.folder / "ssh"

    def node(self, node: str) -> Path:
        """Return the folder with a node's disk and console log."""
        return self.folder / "nodes" / node

    def namespace(self, node: str = "") -> str:
        """Return the network namespace of a node, or the one that holds the bridges."""
        return f"gb10-lab.{self.name}" + (f".{node}" if node else "")

    def namespace_path(self, node: str = "") -> Path:
        return Path("/run/netns") / self.namespace(node)

    def cgroup(self, *parts: str) -> Path:
        """Return a control group's path below the root of a hierarchy."""
        return Path(self.namespace(), *parts)
