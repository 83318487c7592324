"""The LAN's DHCP server: the image's dnsmasq, which gives each node the address reserved for it."""

from __future__ import annotations

from collections.abc import Mapping

from lab import processes
from lab.cabling import SIZES, SWITCH
from lab.host import run, tool
from lab.layout import GATEWAY, LAN, Layout, address, lan_address, mac, node_name


def serve(layout: Layout, image: str, moved: Mapping[str, str]) -> None:
    """Start the server in place of any earlier one. `moved` has the nodes that do not get their usual address."""
    nodes = [LAN, *map(node_name, SIZES[SWITCH])]
    server = [
        *(tool("nsenter"), f"--net={layout.namespace_path()}", "chroot", image, "/usr/sbin/dnsmasq"),
        *("--conf-file=", "--pid-file=", "--leasefile-ro", "--port=0", "--no-ping", "--log-facility=/dev/null"),
        *("--interface=management", "--dhcp-authoritative", f"--dhcp-range={lan_address(0)},static,12h"),
        f"--dhcp-option=option:router,{GATEWAY}",
        *(f"--dhcp-host={mac(node)},{moved.get(node, address(node))}" for node in nodes),
    ]
    processes.destroy(layout.cgroup("dhcp"))
    run(*processes.within(layout.cgroup("dhcp"), server))
