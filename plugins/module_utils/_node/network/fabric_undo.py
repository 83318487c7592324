"""The record of how to undo a change of the fabric, and the undo itself.

While the record exists, the change is unconfirmed. The stop hook of the change's service undoes it, and after a power
cut a unit does so at boot, before the network starts.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..base.process import attempt
from ..base.store import flush, link, read_json, read_text, write_bytes, write_json
from ..schema import paths
from ..schema.job_specs import FabricChange
from ..schema.json_values import Json
from . import renderer
from .network_backup import put_back, snapshot
from .observe_network import FABRIC_UNDO, interfaces

OUTCOME = paths.JOBS / "fabric.undone"  # a sentence on how the last undo went
_DEFAULT_MTU = 1500
_RESTORE_SECONDS = 15
_BOOT_UNIT = paths.UNITS / "gb10-fabric-undo.service"
_BOOT_LINK = paths.UNITS / "multi-user.target.wants" / _BOOT_UNIT.name


def delete_addresses(addresses: Mapping[str, str]) -> None:
    """Delete these addresses from their interfaces."""
    for name, address in addresses.items():
        attempt(["ip", "address", "delete", address, "dev", name])


def reset_settings(names: Iterable[str]) -> None:
    """Give interfaces the usual MTU and ARP settings again."""
    for name in names:
        attempt(["ip", "link", "set", name, "mtu", str(_DEFAULT_MTU)])
        for setting in ("arp_ignore", "arp_announce"):
            usual = (read_text(Path("/proc/sys/net/ipv4/conf/default", setting)) or "0").strip()
            attempt(["sysctl", f"net.ipv4.conf.{name}.{setting}={usual}"])


def note(spec: FabricChange, files: Iterable[str], changing: Collection[str]) -> None:
    """Record the present state of the files and interfaces that are about to change."""
    live = interfaces()
    older = read_json(FABRIC_UNDO) or {"files": {}}  # an interrupted undo's record has the original files
    record = {
        "boot": read_text(paths.BOOT_ID),
        "files": {name: snapshot(Path(name)) for name in files} | older["files"],
        "added": {name: new for name, new in spec["addresses"].items() if new not in live[name]["addresses"]},
        "mtus": {name: live[name]["mtu"] for name in changing if name in live},
        "addresses": {name: found["addresses"] for name, found in live.items()},
        "states": renderer.states(changing),
        "changing": sorted(changing),
        "released": spec["released"],
        "adopt": spec["adopt"],
    }
    write_bytes(_BOOT_UNIT, spec["undo_unit"].encode())
    _BOOT_LINK.parent.mkdir(exist_ok=True)
    link(_BOOT_LINK, _BOOT_UNIT)
    write_json(FABRIC_UNDO, record, 0o600)


def forget() -> None:
    """Delete the undo record and its boot unit. The deletion is flushed, so that it survives a power cut."""
    FABRIC_UNDO.unlink()
    flush(FABRIC_UNDO.parent)
    _BOOT_LINK.unlink(missing_ok=True)
    _BOOT_UNIT.unlink(missing_ok=True)


def _missing_addresses(record: Json) -> list[tuple[str, str]]:
    """List the addresses that are not restored yet. On an unchanged interface, ignore one that DHCP has replaced."""
    live = {name: found["addresses"] for name, found in interfaces().items()}
    return [
        (name, address)
        for name, had in record["addresses"].items()
        if name in record["changing"] or len(live.get(name, had)) < len(had)
        for address in had
        if address not in live.get(name, ())
    ]


def _restore_addresses(record: Json) -> str:
    """Wait for the profiles to bring the old addresses back, add the rest by hand, and say how that went."""
    deadline = time.monotonic() + _RESTORE_SECONDS
    while time.monotonic() < deadline and any(
        record["states"].get(name) != renderer.UNMANAGED for name, _ in _missing_addresses(record)
    ):
        time.sleep(0.2)
    for name, address in _missing_addresses(record):
        attempt(["ip", "address", "replace", address, "dev", name])
    if lost := [f"{address} on {name}" for name, address in _missing_addresses(record)]:
        return f"The previous network files are put back, but not {', '.join(lost)}. A reboot brings that back."
    return "The previous network configuration is put back."


def undo() -> int:
    """Restore the network state in the undo record, if there is a record."""
    record = read_json(FABRIC_UNDO)
    if not record:
        return 0
    for name, old in record["files"].items():
        put_back(Path(name), old)
    reset_settings(record["added"])
    attempt(["sysctl", f"--load={paths.SYSCTL}"])
    delete_addresses(record["added"])
    same_boot = record.get("boot") == read_text(paths.BOOT_ID)  # otherwise the network starts after us, from the files
    if same_boot:
        renderer.load(record["files"], record["changing"])
        for name, state in record["states"].items():
            renderer.resume(name, state)
    for name, mtu in record["mtus"].items():
        attempt(["ip", "link", "set", name, "mtu", str(mtu)])
    if same_boot:
        OUTCOME.write_text(_restore_addresses(record))
    forget()
    return 0
