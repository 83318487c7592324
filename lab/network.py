"""Namespaces, bridges and links. No link leads to the host, so nothing here has a route out."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from lab.cabling import Cables, Port
from lab.host import run
from lab.layout import GATEWAY, LAN, MANAGEMENT, PORTS, Layout, interfaces, mac, node_number

_WIRE_MTU = 9216
_BRIDGE = f"mtu {_WIRE_MTU} up type bridge mcast_snooping 0"
# A cable carries LLDP, which a bridge otherwise swallows as a switch does.
_PASS_LLDP = "group_fwd_mask 0x4000"
_SETTINGS = {
    "ipv6/conf/default/disable_ipv6": 1,
    "bridge/bridge-nf-call-arptables": 0,
    "bridge/bridge-nf-call-iptables": 0,
    "bridge/bridge-nf-call-ip6tables": 0,
    # A router with no routes answers "unreachable" at once, where a plain host would let callers time out.
    "ipv4/ip_forward": 1,
    "ipv4/icmp_ratelimit": 0,
}


def _ip(namespace: str, commands: Iterable[str]) -> None:
    run("ip", "-netns", namespace, "-batch", "-", stdin="".join(f"{command}\n" for command in commands))


def _sockets(port: Port) -> list[str]:
    """The far ends of a port's two halves, which stay in the lab's namespace."""
    return [f"n{port.node}p{port.port}{half}" for half in "ab"]


def _links(node: str) -> dict[str, str]:
    """Each interface of a node, by the name of its far end."""
    number = node_number(node)
    links = {f"n{number}m": MANAGEMENT}
    for port, halves in enumerate(() if node == LAN else PORTS):
        links.update(zip(_sockets(Port(number, port)), halves, strict=True))
    return links


def _bridges(cables: Cables) -> dict[Port, str]:
    return {
        near: "switch" if far is None else "c{}p{}-{}p{}".format(*min(near, far), *max(near, far))
        for near, far in cables.items()
    }


def create(layout: Layout) -> None:
    """Make the lab's namespace, with the management network and an empty switch."""
    run("ip", "netns", "add", layout.namespace())
    script = "".join(f"f=/proc/sys/net/{key}; [ ! -e $f ] || echo {value} >$f\n" for key, value in _SETTINGS.items())
    run("nsenter", f"--net={layout.namespace_path()}", "sh", "-e", stdin=script)
    _ip(
        layout.namespace(),
        [
            "link set lo up",
            # A bridge without an address of its own borrows a member's, which changes as nodes come and go.
            "link add management address 02:00:00:00:00:01 up type bridge mcast_snooping 0",
            f"address add {GATEWAY}/24 dev management",
            f"link add switch {_BRIDGE}",
        ],
    )


def attach(layout: Layout, node: str) -> None:
    """Give a node its namespace and interfaces, with only the management cable plugged in."""
    namespace = layout.namespace(node)
    run("ip", "netns", "add", namespace)
    commands = [f"link add {far} type veth peer name {near} netns {namespace}" for far, near in _links(node).items()]
    _ip(layout.namespace(), [*commands, f"link set n{node_number(node)}m master management up"])
    _ip(namespace, [f"link set {MANAGEMENT} address {mac(node)}"])


def detach(layout: Layout, node: str) -> None:
    """Remove a node's interfaces and namespace."""
    _ip(layout.namespace(), [f"link delete {far}" for far in _links(node)])
    run("ip", "netns", "delete", layout.namespace(node))


def isolate(layout: Layout, node: str, apart: bool) -> None:
    _ip(layout.namespace(), [f"link set n{node_number(node)}m {'nomaster' if apart else 'master management'}"])


def recable(layout: Layout, before: Cables, after: Cables) -> None:
    """Move the cables that differ; the others never lose carrier."""
    old, new = _bridges(before), _bridges(after)
    commands = [f"link set {end} down nomaster" for port, _ in old.items() - new.items() for end in _sockets(port)]
    commands += [f"link delete {bridge}" for bridge in {*old.values()} - {*new.values(), "switch"}]
    commands += [f"link add {bridge} {_BRIDGE} {_PASS_LLDP}" for bridge in {*new.values()} - {*old.values(), "switch"}]
    for port, bridge in new.items() - old.items():
        commands += [f"link set {end} mtu {_WIRE_MTU} master {bridge} up" for end in _sockets(port)]
    _ip(layout.namespace(), commands)


def reset(layout: Layout, node: str, image: Path, *, powered: bool) -> None:
    """Forget what a real machine's kernel forgets at a reboot: addresses, routes, MTUs and firewall rules."""
    run("nsenter", f"--net={layout.namespace_path(node)}", "chroot", image, "nft", "flush", "ruleset")
    commands = []
    for name in interfaces(node):
        commands += [f"link set {name} down mtu 1500", f"address flush dev {name}"]
        if powered:
            commands += [f"link set {name} addrgenmode none", f"link set {name} up"]
    _ip(layout.namespace(node), commands)
    forget = "for setting in /proc/sys/net/ipv4/conf/*/arp_ignore; do echo 0 > $setting; done"
    run("nsenter", f"--net={layout.namespace_path(node)}", "sh", "-c", forget)


def namespaces(layout: Layout) -> list[Path]:
    """Return those of the lab's namespaces that exist."""
    own = layout.namespace_path()
    return [*own.parent.glob(f"{own.name}.*"), *own.parent.glob(own.name)]
