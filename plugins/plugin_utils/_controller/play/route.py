"""Choose the address at which a run reaches a node: on the LAN, and the same from start to end.

A `.local` name is no such address. avahi answers on the QSFP ports too, so the name may lead over the fabric that the
run is about to change, and when avahi hears itself there it renames the host, as from `spark.local` to `spark-2.local`.
"""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from ....module_utils._node.schema import paths
from ....module_utils._node.schema.hardware import LAN, PORT_OF

# Asked without privileges and without Python, so that it takes one short SSH call.
PROBE = (
    'PATH=$PATH:/usr/sbin:/sbin; echo "gb10 $(cat /proc/sys/kernel/random/boot_id) $(uname -n) $SSH_CONNECTION"; '
    f"cat {paths.SILENT_PEERS} 2>/dev/null; ip -oneline address show; ip -4 route show default"
)
_SHORT_WAIT = ("-o", "ConnectTimeout=2")
_LOCAL = re.compile(r"(?P<label>(?P<stem>[^.]+?)(?:-(?P<number>[1-9]\d*))?)\.local\.?", re.IGNORECASE)
_AT_ONCE = 40  # avahi takes 50 clients, and lets each wait 5 s for a name that nobody has


class Unreached(Exception):
    """ssh could not log in. The message is ssh's error."""


class Route(NamedTuple):
    """An address to connect to in place of the host's name, and the name under which its host key is stored."""

    address: str
    key_name: str

    @property
    def options(self) -> list[str]:
        """Return the options for ssh. The host keeps its name, so its block in ssh_config still applies."""
        return ["-o", f"HostName={self.address}", "-o", f"HostKeyAlias={self.key_name}"]


@dataclass(frozen=True)
class Answer:
    """A node's parsed output of PROBE."""

    boot_id: str
    hostname: str
    arrival: str
    over_fabric: bool
    lan: list[str]

    @classmethod
    def parse(cls, text: str) -> Answer:
        if not (first := re.search(r"gb10 (\S+) (\S+) \S+ \d+ (?:::ffff:)?([^\s%]+)", text)):
            raise Unreached("The login shell gave no answer.")
        held = re.findall(r"(?m)^\d+: (\S+)\s+inet6? ([^\s/]+)", text)
        default_interfaces = re.findall(r"(?m)^default .*?\bdev (\S+)", text)
        arrived_at = next((name for name, address in held if address == first[3]), "")
        over_fabric = arrived_at in PORT_OF and arrived_at not in default_interfaces
        names = dict.fromkeys([*([] if over_fabric else [arrived_at]), *default_interfaces, *LAN])
        lan = [address for name in names for holder, address in held if holder == name and ":" not in address]
        return cls(first[1], first[2], first[3], over_fabric, lan)


@dataclass(frozen=True)
class Choice:
    """The way to a node. `route` is None if its own name works. `over_fabric` means that only the fabric reaches it."""

    route: Route | None = None
    over_fabric: bool = False
    note: str = ""
    is_reached: bool = True


Ask = Callable[[Sequence[str]], str]  # runs PROBE with these options for ssh, or raises Unreached
Resolve = Callable[[Sequence[str]], dict[str, str]]


def silent_peers(answer: str) -> list[str]:
    """Return the nodes that the node which gave this answer to PROBE cannot reach."""
    return re.findall(r"(?m)^gb10-silent (.+?)\r?$", answer)


def briefly_first(ask: Ask, is_silent: Callable[[], bool]) -> str:
    """Ask a node, and wait for it as long as usual only if its peers do not find it silent too."""
    try:
        return ask(_SHORT_WAIT)
    except Unreached as error:
        if "timed out" not in str(error).lower() or is_silent():
            raise
    return ask(())


def resolve(names: Sequence[str]) -> dict[str, str]:
    """Look the names up at the same time, and return the address of each that exists."""

    def address(name: str) -> str | None:
        with contextlib.suppress(OSError):
            return socket.gethostbyname(name)
        return None

    with ThreadPoolExecutor(len(names)) as pool:
        return {name: found for name, found in zip(names, pool.map(address, names), strict=True) if found}


def _possible_avahi_names(name: re.Match[str]) -> Iterator[list[str]]:
    """Yield the names that avahi may have given the host, in batches, those near its present number first."""
    now = int(name["number"] or 1)
    numbers = sorted({*range(2, 2 * _AT_ONCE), *range(now, now + _AT_ONCE)} - {1, now}, key=lambda n: abs(n - now))
    names = [f"{name['stem']}.local"] * (now > 1) + [f"{name['stem']}-{number}.local" for number in numbers]
    return (names[first : first + _AT_ONCE] for first in range(0, len(names), _AT_ONCE))


def _answers(ask: Ask, routes: Iterable[Route], *options: str) -> Iterator[tuple[Route, Answer]]:
    for route in routes:
        with contextlib.suppress(Unreached):
            yield route, Answer.parse(ask([*route.options, *options]))


def _find_renamed(
    name: re.Match[str], own: Route, key_name: Callable[[str], str], ask: Ask, look_up: Resolve
) -> tuple[Route, Answer, str] | None:
    """Find the host under another name. Another Spark may have that name, so its key and its host name must fit."""
    label, stem = name["label"].lower(), name["stem"].lower()
    for names in _possible_avahi_names(name):
        for other, address in look_up(names).items():
            routes = [Route(address, key) for key in (own.key_name, key_name(other), key_name(address))]
            for route, answer in _answers(ask, routes, "-o", "StrictHostKeyChecking=yes", "-o", "ControlPath=none"):
                hostname = answer.hostname.lower().partition(".")[0]
                if hostname == label or (hostname == stem and route.key_name == own.key_name):
                    return route, answer, f"{own.address} does not resolve: avahi has renamed the host to {other}."
                break
    return None


def choose(ssh_config: str, ask: Ask, look_up: Resolve) -> Choice:
    """Choose a node's route. `ssh_config` is what `ssh -G` prints for it. An unreachable node keeps its name."""
    config = dict(re.findall(r"(?m)^(\w+) (.*?)\r?$", ssh_config))
    host, port = config.get("hostname", ""), config.get("port", "22")

    def key_name(name: str) -> str:
        return name if port == "22" else f"[{name}]:{port}"

    own, local = Route(host, config.get("hostkeyalias") or key_name(host)), _LOCAL.fullmatch(host)
    route, note = None, ""
    try:
        answer = Answer.parse(ask([]))
    except Unreached as error:
        found = (
            local and "Could not resolve hostname" in str(error) and _find_renamed(local, own, key_name, ask, look_up)
        )
        if not found:
            return Choice(is_reached=False)
        route, answer, note = found
    if not local and not answer.over_fabric:
        return Choice()
    for lan, there in _answers(ask, (Route(address, (route or own).key_name) for address in answer.lan)):
        if there.boot_id == answer.boot_id:
            return Choice(lan, False, note)
    return Choice(route, answer.over_fabric, note)
