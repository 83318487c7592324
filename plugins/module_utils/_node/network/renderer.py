"""Tell NetworkManager, or systemd-networkd, about changed files, without disturbing any other interface.

`netplan apply` would disconnect every interface that has a profile, and so the LAN.
"""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..base.process import attempt, run
from ..base.store import read_text
from ..schema.hardware import PORT_OF
from . import foreign_config, netplan

UNMANAGED = "unmanaged"
_ACTIVATION_SECONDS = "45"


class Connection(NamedTuple):
    uuid: str
    file: str


def _nmcli_rows(*query: str) -> list[list[str]]:
    """Return the rows of an nmcli listing; none if NetworkManager does not run."""
    done = attempt(["nmcli", "--terse", "--escape", "no", "--fields", *query])
    return [line.split(":", query[0].count(",")) for line in done.stdout.splitlines() if not done.returncode]


def active() -> dict[str, Connection]:
    """Return the profile that NetworkManager has up, or is bringing up, on each interface."""
    rows = _nmcli_rows("DEVICE,UUID,FILENAME", "connection", "show", "--active")
    return {device: Connection(uuid, file) for device, uuid, file in rows}


def states(interfaces: Collection[str]) -> dict[str, str]:
    """Return what `resume` needs for each of these interfaces: UNMANAGED, or the id of its active profile."""
    found = {device: UNMANAGED for device, state in _nmcli_rows("DEVICE,STATE", "device") if state == UNMANAGED}
    found |= {device: connection.uuid for device, connection in active().items()}
    return {name: found[name] for name in interfaces if name in found}


def load(files: Collection[str], changing: Collection[str]) -> None:
    """Reload changed or deleted files, except a profile that is active on an interface outside the change."""
    in_use = {connection.file for device, connection in active().items() if device not in changing}
    profiles = [name for name in files if Path(name).parent.name == netplan.PROFILES.name and name not in in_use]
    if profiles:
        attempt(["nmcli", "connection", "load", *profiles])  # a deleted file that was never loaded counts as a failure
    if any(name.endswith((".network", ".netdev")) for name in files):
        attempt(["systemctl", "start", "systemd-networkd"])
        attempt(["networkctl", "reload"])


def has_our_profile(interface: str) -> bool:
    """Say whether the interface runs on our definition, and not on temporary addresses or another profile."""
    file = netplan.profile(interface)
    return file.exists() and active().get(interface, Connection("", "")).file == str(file)


def bring_up(interface: str) -> None:
    """Put our definition of one interface into effect."""
    if text := read_text(netplan.profile(interface)):
        run(["nmcli", "device", "set", interface, "managed", "yes"])
        name = foreign_config.parse_profile(text)["connection.id"]
        run(["nmcli", "--wait", _ACTIVATION_SECONDS, "connection", "up", "id", name, "ifname", interface])
    else:
        attempt(["nmcli", "device", "set", interface, "managed", "no"])
        run(["networkctl", "reconfigure", interface])


def resume(interface: str, state: str) -> None:
    """Restore an interface to a state from `states`. Do not wait, since its profile may never get a DHCP answer."""
    if state == UNMANAGED:
        attempt(["nmcli", "device", "set", interface, "managed", "no"])
        attempt(["ip", "link", "set", interface, "up"])
        return
    attempt(["nmcli", "device", "set", interface, "managed", "yes"])
    device = ["ifname", interface] if interface in PORT_OF else []  # a bridge does not exist until its profile is up
    attempt(["nmcli", "--wait", "0", "connection", "up", "uuid", state, *device])
