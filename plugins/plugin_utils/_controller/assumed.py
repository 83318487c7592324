"""Stand-ins for the nodes' facts, for a plan made without asking them: bare Sparks, cabled the usual way."""

from __future__ import annotations

from ...module_utils._node import paths
from ...module_utils._node.facts import Disk, Facts, Gpu, Host, Interface, Network, Sources, State
from ...module_utils._node.hardware import PORT_OF, PORTS, rdma_name
from . import cabling
from .settings import Node, Settings

_MEMORY = int(121.6 * 2**30)
_LAN = "enP7s7"


def spark(node: Node) -> Facts:
    """A Spark as it comes out of the box. Its LAN address is from the range reserved for examples."""
    interfaces = {
        name: Interface(up=True, carrier=True, mtu=1500, addresses=[], rdma=rdma_name(name)) for name in PORT_OF
    }
    interfaces[_LAN] = Interface(up=True, carrier=True, mtu=1500, addresses=[f"203.0.113.{node.number}/24"], rdma=None)
    return Facts(
        host=Host(
            boot_id=node.name,
            arch="aarch64",
            os="DGX OS 7",
            debian_like=True,
            kernel="",
            python="3.12",
            gpu=Gpu(name="NVIDIA GB10", capability="12.1", driver="580.0", cuda="13.0"),
            gpu_error="",
            nvcc="13.0",
            memory_total=_MEMORY,
            memory_available=_MEMORY,
            memory_holders="",
            clock_limit=None,
            disks={kind: Disk(mount="/", free=2**40) for kind in (*paths.ARTIFACTS, "releases")},
            missing_packages=[],
            foreign_user=False,
        ),
        network=Network(
            interfaces=interfaces,
            routes=[],
            default_interfaces=[_LAN],
            ssh_address=None,
            has_netplan=True,
            netplan=None,
            sysctl=None,
            netplan_unconfirmed=False,
            foreign={},
            stacked={},
            foreign_engines=[],
        ),
        state=State(
            artifacts={kind: {} for kind in paths.ARTIFACTS}, releases={}, deployment=None, running=[], foreign_units=[]
        ),
        sources=Sources(model=None, model_error="", nccl_archive_sha256=None),
        heard={},
    )


def hear(facts: dict[str, Facts], links: tuple[cabling.Link, ...]) -> None:
    """Fill in what the nodes would hear over these links."""
    for link in links:
        for node, port in link.items():
            peers = [[peer, half] for peer, theirs in link.items() if peer != node for half in PORTS[theirs]]
            facts[node]["heard"].update(dict.fromkeys(PORTS[port], peers))


def facts(settings: Settings) -> dict[str, Facts]:
    found = {node.name: spark(node) for node in settings.nodes}
    hear(found, cabling.usual(settings.names, settings.topology).links)
    if settings.nccl_archive:
        found[settings.head.name]["sources"]["nccl_archive_sha256"] = "unknown"
    if (settings.image or "").startswith("/"):
        found[settings.head.name]["docker"] = {"archive": {"sha256": "unknown", "size": 0}}
    return found
