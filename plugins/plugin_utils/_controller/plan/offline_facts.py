"""Make up the nodes' facts for planning without contacting them: new Sparks with the recommended cabling."""

import ipaddress

from ....module_utils._node.schema import paths
from ....module_utils._node.schema.facts import Disk, Facts, Gpu, Host, Interface, Network, Setup, Sources, State
from ....module_utils._node.schema.hardware import MEMORY, PORT_OF, PORTS, rdma_name
from ..config.settings import ModelSettings, Node, Settings
from .network import cabling

_LAN = "enP7s7"


def spark(node: Node) -> Facts:
    """Return the facts of a new Spark. Its LAN address is from the range reserved for examples."""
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
            memory_total=MEMORY,
            memory_available=MEMORY,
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
        setup=Setup(
            missing_folders=list(map(str, paths.FOLDERS)),
            missing_users=[paths.USER, "gb10-gateway"],
            free_id=810,
            program=None,
            files={},
            drop_ins={},
            present=[],
            active=[],
            enabled=[],
            named_keys=[],
            tls=False,
            members={},
            watchdog_started=None,
            watchdog_port_holder="",
            firewall_rules=[],
            ufw=None,
            always_cookies=False,
            ipv6=True,
            volatile_journal=None,
            earlyoom="missing",
        ),
        sources=Sources(model=None, model_error="", nccl_archive_sha256=None),
        heard={},
    )


def hear(facts: dict[str, Facts], links: tuple[cabling.Link, ...]) -> None:
    """Fill in each node's `heard` fact: the peers that its interfaces would discover over these links."""
    for link in links:
        for node, port in link.items():
            peers = [[peer, half] for peer, theirs in link.items() if peer != node for half in PORTS[theirs]]
            facts[node]["heard"].update(dict.fromkeys(PORTS[port], peers))


def facts(settings: Settings) -> dict[str, Facts]:
    found = {node.name: spark(node) for node in settings.nodes}
    hear(found, cabling.usual(settings.names, settings.topology).links)
    if settings.api_address:  # the real subnet is unknown offline, so assume the /24 of the API address
        subnet = ipaddress.ip_network(f"{settings.api_address}/24", False)
        others = (host for host in subnet.hosts() if str(host) != settings.api_address)
        for node, host in zip(found.values(), others, strict=False):
            node["network"]["interfaces"][_LAN]["addresses"] = [f"{host}/24"]
    if (settings.nccl_archive or "").startswith("/"):
        found[settings.head.name]["sources"]["nccl_archive_sha256"] = "unknown"
    if any((view.image or "").startswith("/") for view in settings.models):
        found[settings.head.name]["docker"] = {"archive": {"sha256": "unknown", "size": 0}}
    return found


def can_compute_release_id(settings: ModelSettings) -> bool:
    """Tell whether the release's id can be computed offline. It can depend on a file that only the head has."""
    if settings.runtime == "container":
        return not (settings.image or "").startswith("/")
    on_head = settings.nccl_source == "build" and (settings.nccl_archive or "").startswith("/")
    return not on_head or bool(settings.nccl_archive_sha256)
