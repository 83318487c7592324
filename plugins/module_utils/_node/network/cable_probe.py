"""Detect which QSFP port is cabled to which.

Carrier cannot tell a ring from a switch, and the ports have no address yet. So every node announces itself in
bare Ethernet frames for a few seconds while every node listens. Nothing is installed or configured for it.
"""

import contextlib
import json
import os
import select
import socket
import time

from ..schema.hardware import PORT_OF
from .observe_network import interfaces

_ETHERTYPE = 0x88B5  # IEEE 802's type for local experiments
_INTERVAL = 0.05
_ANNOUNCE_SECONDS = 30
_LISTEN_SECONDS = 3


def _open_sockets(protocol: int) -> dict[str, socket.socket]:
    sockets = {}
    for name, interface in interfaces().items():
        if name in PORT_OF and interface["carrier"]:
            sockets[name] = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(protocol))
            sockets[name].bind((name, protocol))
    return sockets


def announce(run_id: str, node: str) -> None:
    """Start announcing in the background and return."""
    sockets = _open_sockets(0)
    if not sockets or os.fork():
        return
    try:
        os.setsid()
        os.chdir("/")
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        deadline = time.monotonic() + _ANNOUNCE_SECONDS
        while time.monotonic() < deadline:
            for name, sender in sockets.items():
                with contextlib.suppress(OSError):
                    sender.sendto(json.dumps([run_id, node, name]).encode(), (name, _ETHERTYPE, 0, 0, b"\xff" * 6))
            time.sleep(_INTERVAL)
    finally:
        os._exit(0)


def listen(run_id: str, node: str) -> dict[str, list[list[str]]]:
    """Return, for each interface with carrier, the [node, interface] pairs of this run that it hears."""
    names = {receiver: name for name, receiver in _open_sockets(_ETHERTYPE).items()}
    heard: dict[str, set[tuple[str, str]]] = {name: set() for name in names.values()}
    started = last_discovery = time.monotonic()
    while names and time.monotonic() - started < _LISTEN_SECONDS:
        if all(heard.values()) and time.monotonic() - last_discovery > 6 * _INTERVAL:
            break
        for receiver in select.select(list(names), [], [], _INTERVAL)[0]:
            with contextlib.suppress(OSError, ValueError, TypeError):
                their_run, peer, interface = json.loads(receiver.recv(1500).rstrip(b"\0"))
                news = (peer, interface) not in heard[names[receiver]]
                if their_run == run_id and peer != node and interface in PORT_OF and news:
                    heard[names[receiver]].add((peer, interface))
                    last_discovery = time.monotonic()
    return {name: [list(pair) for pair in sorted(pairs)] for name, pairs in heard.items()}
