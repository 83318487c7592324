"""Manage which replicas this node's gateway has, and which get requests. A replica is named by its lead node.

The public functions act on one slot. The files hold the replicas of all slots, under their `qualified` names.
If the gateway is not running, the functions only write those files, which it reads when it starts.
"""

import contextlib
import ipaddress
import os
import pwd
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from ..base import systemd
from ..base.errors import NodeError
from ..base.process import attempt, complaint, run
from ..base.store import exclusive, flush, read_json, read_text, write_bytes, write_json
from ..base.store import remove as remove_path
from ..schema import paths
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import haproxy_config
from .haproxy_config import UNIT, USER, Places, backend, qualified, server, split_qualified
from .haproxy_control import Master, is_up, reaches_router, wait_for

PLACES = Places()
UNIT_FILE = paths.UNITS / f"{UNIT}.service"
_MAX_REPLICAS = 16  # of one model
_T = TypeVar("_T")


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Lock the gateway's files, so that only one process writes them at a time."""
    for folder in (PLACES.holds.parent, PLACES.holds, PLACES.persistent_holds):
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
    with exclusive(PLACES.holds):
        yield


def make_folder() -> None:
    PLACES.etc.mkdir(parents=True, exist_ok=True)
    PLACES.etc.chmod(0o755)


def _entries_of_slot(slot: Slot, by_name: Mapping[str, _T]) -> dict[str, _T]:
    """Return a slot's entries, by their leads."""
    return {split_qualified(name)[1]: entry for name, entry in by_name.items() if split_qualified(name)[0] == slot.name}


def addresses(slot: Slot) -> dict[str, str]:
    return _entries_of_slot(slot, all_addresses())


def all_addresses() -> dict[str, str]:
    return dict((read_json(PLACES.replicas) or {}).get("replicas", {}))


def held_since(slot: Slot) -> dict[str, float]:
    return _entries_of_slot(slot, _all_holds())


def _all_holds() -> dict[str, float]:
    """Return when each held replica was taken out. After a reboot, only the files in `persistent_holds` record that."""
    lasting = {}
    for name in all_addresses():
        with contextlib.suppress(FileNotFoundError):
            lasting[name] = PLACES.persistent_hold_file(name).stat().st_mtime
    return lasting | dict((read_json(PLACES.holds / "holds.json") or {}).get("since", {}))


def _persist_holds(names: Sequence[str]) -> None:
    """Write the holds to disk before any rank switches, so that the gateway still has them after a power cut."""
    if (unit := read_text(UNIT_FILE)) and str(PLACES.persistent_holds) not in unit:  # as the first version wrote it
        unit = unit.replace(f"-f {PLACES.holds}", f"-f {PLACES.persistent_holds} -f {PLACES.holds}")
        write_bytes(UNIT_FILE, unit.encode())
        run(["systemctl", "daemon-reload"])
        flush(UNIT_FILE.parent)
    for name in names:
        if not PLACES.persistent_hold_file(name).exists():
            write_bytes(PLACES.persistent_hold_file(name), haproxy_config.weights([name], [name]).encode())
    flush(PLACES.persistent_holds)


def _record_holds(names: Collection[str], holds: Mapping[str, float]) -> None:
    write_json(PLACES.holds / "holds.json", {"since": {name: holds[name] for name in holds if name in names}})
    write_bytes(PLACES.holds / "weights.cfg", haproxy_config.weights(names, holds).encode())


def settings() -> Json | None:
    """Return the settings that the role last gave the gateway, secrets included."""
    return read_json(PLACES.etc / "settings.json")


def public() -> Json | None:
    """Return the gateway's port and whether it uses TLS; None if this node has no gateway."""
    found = settings()
    return {"port": found["port"], "tls": bool(found["certificate"])} if found else None


def certificate() -> str | None:
    """Return the gateway's own certificate, without the chain and the key that share its file."""
    name = (settings() or {}).get("certificate")
    text = read_text(PLACES.etc / name) if name else None
    found = re.search(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text or "")
    return found[0] if found else None


def write_config(text: str) -> None:
    """Replace the configuration, if HAProxy accepts the new one."""
    candidate = PLACES.etc / "candidate.cfg"
    try:
        write_bytes(candidate, text.encode(), 0o640, USER)
        verdict = attempt(["haproxy", "-c", "-f", candidate])
        if verdict.returncode:
            raise NodeError(f"HAProxy refuses the gateway's new configuration, so the old stays:\n{complaint(verdict)}")
        os.replace(candidate, PLACES.config)
    finally:
        candidate.unlink(missing_ok=True)


def is_loaded() -> bool:
    """Tell whether the running gateway has loaded the configuration that is on the disk."""
    return f" description {Master(PLACES.master).description()}\n" in (read_text(PLACES.config) or "")


def load() -> None:
    """Bring a running gateway to the configuration on the disk. Older processes finish their requests."""
    if Master(PLACES.master).current() is not None and not is_loaded():
        run(["systemctl", "reload", UNIT])
        wait_for(lambda: is_loaded() or None, "did not load its new configuration")


def _set_weights(slot: Slot, weights: Mapping[str, int]) -> None:
    """Set and verify replicas' weights in the running gateway. A replica with a weight above 0 is also marked up."""
    master = Master(PLACES.master)

    def correct_weights() -> bool | None:
        current = master.current() or {}
        wrong = [
            (server(name), weight)
            for name, weight in weights.items()
            if (row := current.get(server(name))) and (row["weight"] != str(weight) or (weight and not is_up(row)))
        ]
        for name, weight in wrong:
            if weight:
                master.set_server(backend(slot.name), name, "health up")
            master.set_server(backend(slot.name), name, f"weight {weight}")
        return None if wrong else True

    if not correct_weights():
        wait_for(correct_weights, "did not change its routes")


def _outage(row: Mapping[str, str], held: float | None) -> dict[str, float]:
    """Return `out_for`, the seconds for which a replica has been held or down; empty if it is neither."""
    spans = [time.time() - held] if held else []
    spans += [float(row["lastchg"])] if row.get("lastchg") and not is_up(row) else []
    return {"out_for": max(spans)} if row and spans else {}


def replicas(slot: Slot) -> dict[str, Json]:
    """Return each replica's address, hold, health and requests in flight, counting processes from before a reload."""
    holds, tables = _all_holds(), Master(PLACES.master).every()
    found = {
        name: {
            "address": address,
            "held": name in holds,
            "held_since": holds.get(name),
            "up": bool(tables) and reaches_router(tables[0]) and is_up(tables[0].get(server(name), {})),
            "requests": sum(int(table[server(name)]["scur"]) for table in tables if server(name) in table),
            **_outage(tables[0].get(server(name), {}) if tables else {}, holds.get(name)),
        }
        for name, address in all_addresses().items()
    }
    return _entries_of_slot(slot, found)


def requests_in_flight(slot: Slot, names: Collection[str]) -> int:
    return sum(found["requests"] for name, found in replicas(slot).items() if name in names)


def serves(slot: Slot) -> bool | None:
    """Tell whether a replica takes requests; None on a node that has no routes, or cannot read them."""
    with contextlib.suppress(NodeError):
        if found := replicas(slot):
            return any(replica["up"] and not replica["held"] for replica in found.values())
    return None


def hold(slot: Slot, names: Sequence[str]) -> None:
    """Send no new requests to these replicas until `admit`, also after a reboot. Those in flight finish."""
    with locked():
        known = all_addresses()
        held = [name for name in (qualified(slot, name) for name in names) if name in known]
        since = dict.fromkeys(held, time.time()) | _all_holds()
        _persist_holds(held)
        _record_holds(known, since)
        _set_weights(slot, dict.fromkeys(held, 0))


def _validated_address(name: str, address: str) -> str:
    host, _, port = address.rpartition(":")
    with contextlib.suppress(ValueError):
        if "%" not in host and 0 < int(port) < 65536:
            return f"{ipaddress.ip_address(host.strip('[]'))}:{int(port)}"
    raise NodeError(f"The replica of {name} has the address '{address}', and the gateway needs one like 10.0.0.1:8871.")


def admit(slot: Slot, add: Mapping[str, str], drop: Sequence[str] = ()) -> None:
    """Route to the replicas in `add` (name to "ip:port") from now on, and forget those in `drop`."""
    add, drop = (
        {qualified(slot, name): _validated_address(name, address) for name, address in add.items()},
        [qualified(slot, name) for name in drop],
    )
    with locked():
        known, config = all_addresses(), read_text(PLACES.config) or ""
        wanted = {name: address for name, address in known.items() if name not in drop} | add
        if (count := len(_entries_of_slot(slot, wanted))) > _MAX_REPLICAS:
            raise NodeError(f"The gateway takes at most {_MAX_REPLICAS} replicas, and would have {count}.")
        if add and "\nbackend " in config and f"\nbackend {backend(slot.name)}\n" not in config:
            raise NodeError("The gateway does not know this model. Run site.yml.")
        if wanted != known:
            make_folder()
            write_json(PLACES.replicas, {"replicas": wanted})
        _record_holds(wanted, {name: since for name, since in _all_holds().items() if name not in add})
        if settings():
            if haproxy_config.replicas_line(wanted) not in config:
                write_config(haproxy_config.with_replicas(config, wanted))
            load()
        for name in (*add, *drop):
            PLACES.persistent_hold_file(name).unlink(missing_ok=True)
        _set_weights(slot, dict.fromkeys(add, 1))


def has_user() -> bool:
    return any(entry.pw_name == USER and entry.pw_dir == str(PLACES.sockets) for entry in pwd.getpwall())


def remove(check_mode: bool) -> bool:
    """Take the unit, its user, the configuration and the record of replicas off this node."""
    had_user = has_user()
    removed = systemd.remove_service(UNIT_FILE, [PLACES.etc, paths.DASHBOARD], check_mode)
    for folder in () if check_mode else (PLACES.holds, PLACES.persistent_holds):
        remove_path(folder)
    if had_user and not check_mode:
        run(["userdel", USER])
    return removed or had_user
