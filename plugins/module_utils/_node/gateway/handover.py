"""Move spark_api_address to another node, while the connections that are open finish on this one.

The new holder forwards the packets of connections that began before the move. Meanwhile the old holder keeps the
address on its loopback interface, and does not answer ARP for it. The role gateway has the nftables rules for both,
and all of this expires by itself.
"""

import time

from ..base import systemd
from ..base.process import attempt, run
from ..base.unit_files import unit_file
from ..host import floating
from ..host.floating import Place
from ..schema import paths
from ..schema.json_values import Json
from . import draining, haproxy_config, routing
from .haproxy_control import Master

UNIT = "gb10-address"
_ELECTION_SECONDS = 8  # a first health check, and three missed announcements, twice over


def _has_address() -> bool:
    found = floating.observe()
    return bool(found and found["is_here"])


def _clear_handover(place: Place) -> None:
    attempt(["ip", "address", "delete", f"{place.address}/32", "dev", "lo"])
    for family in ("arp", "ip"):
        attempt(["nft", "delete", "table", family, "gb10_handover"])


def _connections(place: Place, port: int) -> int:
    states = ("state", "established", "state", "syn-recv", "state", "close-wait", "state", "fin-wait-1")
    return len(run(["ss", "--no-header", "--numeric", "--tcp", *states, "src", f"{place.address}:{port}"]).splitlines())


def await_election() -> Json:
    """Wait for the election, and tell whether this node got the address. A loser has to wait the whole time."""
    deadline = time.monotonic() + _ELECTION_SECONDS
    while not _has_address() and time.monotonic() < deadline:
        time.sleep(0.2)
    return {"is_here": _has_address()}


def withdraw() -> Json:
    """Keep this node, which is about to leave, from taking the address. If it holds the address, return the `move`."""
    if not (place := floating.configured()) or not (public := routing.public()):
        return {}
    _clear_handover(place)
    if not _has_address():
        run(["systemctl", "stop", UNIT])
        return {}
    own = next(each for each in floating.addresses_on(place.interface) if each != place.address)
    return {"move": {"address": place.address, "port": public["port"], "holder": own}}


def relay(rules: str) -> Json:
    """Load the rules that forward old connections, if this node can take the address. Tell whether it can."""
    is_fit = all(state["ActiveState"] == "active" for state in systemd.show([UNIT, haproxy_config.UNIT]).values())
    if is_fit:
        run(["nft", "--file", "-"], stdin=rules)
    return {"is_fit": is_fit}


def give_up(rules: str, timeout: int) -> Json:
    """Give the address up and wait for its connections to end. Return how many were `cut` by the timeout."""
    place, public = floating.configured(), routing.public()
    assert place and public
    try:
        run(["nft", "--file", "-"], stdin=rules)
        lifetime = ("valid_lft", str(timeout + 5), "preferred_lft", str(timeout + 5))
        run(["ip", "address", "replace", f"{place.address}/32", "dev", "lo", "scope", "host", *lifetime])
        run(["systemctl", "stop", UNIT])
        if Master(routing.PLACES.master).running():  # an older process closes each connection after its next answer
            run(["systemctl", "reload", haproxy_config.UNIT])
        return {"changed": True, "cut": draining.wait(lambda: _connections(place, public["port"]), timeout)}
    finally:
        _clear_handover(place)


def stand_by() -> Json:
    """End a handover. A node that has left takes the address again only if its new holder fails."""
    if place := floating.configured():
        _clear_handover(place)
        run(["systemctl", "start", UNIT])
    return {}


def remove(check_mode: bool) -> bool:
    if not check_mode and (place := floating.configured()):
        _clear_handover(place)
    return systemd.remove_service(unit_file(UNIT), [paths.ADDRESS_SETTINGS], check_mode)
