"""Find out whether this node, or another machine, has the floating address (spark_api_address)."""

import contextlib
import json
import re
import socket
import struct
import time
from typing import NamedTuple

from ..base.process import run
from ..base.store import read_text
from ..schema import paths
from ..schema.facts import Floating

_ETHERTYPE = 0x0806
_ARP = struct.Struct("!HHBBH6s4s6s4s")  # five fixed fields, and then the sender's and the target's two addresses
_PROBES, _PROBE_SECONDS = 3, 0.3


class Place(NamedTuple):
    address: str
    interface: str


def configured() -> Place | None:
    found = re.search(r"([\d.]+)/32 dev (\S+)", read_text(paths.ADDRESS_SETTINGS) or "")
    return Place(*found.groups()) if found else None


def addresses_on(interface: str) -> list[str]:
    links = json.loads(run(["ip", "-json", "-4", "address", "show"]))
    return [each["local"] for link in links if link.get("ifname") == interface for each in link["addr_info"]]


def observe() -> Floating | None:
    place = configured()
    return Floating(address=place.address, is_here=place.address in addresses_on(place.interface)) if place else None


def owner(place: Place) -> str:
    """Return the MAC address that answers an ARP probe (RFC 5227). A firewall can block a ping, but not this probe."""
    wanted = socket.inet_aton(place.address)
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETHERTYPE)) as wire:
        wire.bind((place.interface, _ETHERTYPE))
        probe = _ARP.pack(1, 0x0800, 6, 4, 1, wire.getsockname()[4], bytes(4), bytes(6), wanted)
        for _ in range(_PROBES):
            wire.sendto(probe, (place.interface, _ETHERTYPE, 0, 0, b"\xff" * 6))
            deadline = time.monotonic() + _PROBE_SECONDS
            while (left := deadline - time.monotonic()) > 0:
                wire.settimeout(left)
                with contextlib.suppress(TimeoutError, struct.error):
                    *_, mac, sender, _, _ = _ARP.unpack_from(wire.recv(64))
                    if sender == wanted:
                        return str(mac.hex(":"))
    return ""
