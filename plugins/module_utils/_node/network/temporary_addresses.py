"""Give idle QSFP interfaces temporary addresses, so that a new node can copy files while the model keeps serving.

The fabric's transaction runs at the restart, and makes these addresses permanent.
"""

from collections.abc import Mapping

from ..base.process import attempt, run
from ..schema.hardware import MTU
from .observe_network import interfaces


def lend(addresses: Mapping[str, str], check_mode: bool) -> bool:
    """Set the addresses and the MTU without writing any file. Return whether anything had to change."""
    live = interfaces()
    commands = [["ip", "link", "set", name, "mtu", str(MTU)] for name in addresses if live[name]["mtu"] != MTU]
    missing = {name: address for name, address in addresses.items() if address not in live[name]["addresses"]}
    for name, address in missing.items():
        commands += [["ip", "link", "set", name, "up"], ["ip", "address", "replace", address, "dev", name]]
    if not check_mode:
        for name in missing:
            # NetworkManager would flush the address when its own DHCP attempt ends. A reboot forgets this.
            attempt(["nmcli", "device", "set", name, "managed", "no"])
            attempt(["sysctl", f"net.ipv4.conf.{name}.arp_ignore=1", f"net.ipv4.conf.{name}.arp_announce=2"])
        for command in commands:
            run(command)
    return bool(commands)
