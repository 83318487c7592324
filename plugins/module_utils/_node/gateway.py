"""The gateway on the head: which replicas it has, and which of them get requests. A replica is named by its lead node.

Without a running gateway the calls only record, and it starts from that record.
"""

from __future__ import annotations

import contextlib
import ipaddress
import os
import pwd
import time
from collections.abc import Collection, Iterator, Mapping, Sequence

from . import gateway_config, paths
from .errors import NodeError
from .gateway_config import UNIT, USER, Places, server
from .gateway_control import Master, wait_for
from .process import attempt, complaint, run
from .store import Json, exclusive, read_json, read_text, write_bytes, write_json
from .store import remove as remove_path

PLACES = Places()
UNIT_FILE = paths.UNITS / f"{UNIT}.service"
_MAX_REPLICAS = 16


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """One writer at a time."""
    for folder in (PLACES.holds.parent, PLACES.holds):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
    with exclusive(PLACES.holds):
        yield


def make_folder() -> None:
    PLACES.etc.mkdir(parents=True, exist_ok=True)
    PLACES.etc.chmod(0o755)


def addresses() -> dict[str, str]:
    return dict((read_json(PLACES.etc / "replicas.json") or {}).get("replicas", {}))


def held_since() -> dict[str, float]:
    return dict((read_json(PLACES.holds / "holds.json") or {}).get("since", {}))


def _record_holds(names: Collection[str], holds: Mapping[str, float]) -> None:
    write_json(PLACES.holds / "holds.json", {"since": {name: holds[name] for name in holds if name in names}})
    write_bytes(PLACES.holds / "weights.cfg", gateway_config.weights(names, holds).encode())


def settings() -> Json | None:
    """What the role last gave the gateway, secrets included."""
    return read_json(PLACES.etc / "settings.json")


def public() -> Json | None:
    found = settings()
    return {"port": found["port"], "tls": bool(found["certificate"])} if found else None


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
    """Whether the running gateway has the configuration that is on the disk."""
    return f" description {Master(PLACES.master).description()}\n" in (read_text(PLACES.config) or "")


def load() -> None:
    """Bring a running gateway to the configuration on the disk. Older processes finish their requests."""
    if Master(PLACES.master).current() is not None and not is_loaded():
        run(["systemctl", "reload", UNIT])
        wait_for(lambda: is_loaded() or None, "did not load its new configuration")


def _is_up(row: Mapping[str, str]) -> bool:
    return row.get("status", "").startswith(("UP", "DRAIN"))


def _steer(weights: Mapping[str, int]) -> None:
    """Give replicas a weight in the running gateway, and see that it holds. One that gets requests counts as up."""
    master = Master(PLACES.master)

    def steered() -> bool | None:
        current = master.current() or {}
        wrong = [
            (server(name), weight)
            for name, weight in weights.items()
            if (row := current.get(server(name))) and (row["weight"] != str(weight) or (weight and not _is_up(row)))
        ]
        for name, weight in wrong:
            if weight:
                master.set_server(name, "health up")
            master.set_server(name, f"weight {weight}")
        return None if wrong else True

    if not steered():
        wait_for(steered, "did not change its routes")


def replicas() -> dict[str, Json]:
    """Each replica's address, hold, health, and requests in flight, also those in processes from before a reload."""
    holds, tables = held_since(), Master(PLACES.master).every()
    return {
        name: {
            "address": address,
            "held": name in holds,
            "held_since": holds.get(name),
            "up": bool(tables) and _is_up(tables[0].get(server(name), {})),
            "requests": sum(int(table[server(name)]["scur"]) for table in tables if server(name) in table),
        }
        for name, address in addresses().items()
    }


def hold(names: Sequence[str]) -> None:
    """Send no new requests to these replicas until `admit` or a reboot. Those in flight finish."""
    with locked():
        known = addresses()
        held = [name for name in names if name in known]
        _record_holds(known, dict.fromkeys(held, time.time()) | held_since())
        _steer(dict.fromkeys(held, 0))


def _checked(name: str, address: str) -> str:
    host, _, port = address.rpartition(":")
    with contextlib.suppress(ValueError):
        if "%" not in host and 0 < int(port) < 65536:
            return f"{ipaddress.ip_address(host.strip('[]'))}:{int(port)}"
    raise NodeError(f"The replica of {name} has the address '{address}', and the gateway needs one like 10.0.0.1:8871.")


def admit(add: Mapping[str, str], drop: Sequence[str] = ()) -> None:
    """Route to the replicas in `add` (name to "ip:port") from now on, and forget those in `drop`."""
    with locked():
        known = addresses()
        wanted = {name: address for name, address in known.items() if name not in drop}
        wanted |= {name: _checked(name, address) for name, address in add.items()}
        if len(wanted) > _MAX_REPLICAS:
            raise NodeError(f"The gateway takes at most {_MAX_REPLICAS} replicas, and would have {len(wanted)}.")
        if wanted != known:
            make_folder()
            write_json(PLACES.etc / "replicas.json", {"replicas": wanted})
        _record_holds(wanted, {name: since for name, since in held_since().items() if name not in add})
        if given := settings():
            if gateway_config.replicas_line(wanted) not in (read_text(PLACES.config) or ""):
                write_config(gateway_config.config(given, wanted, PLACES))
            load()
        _steer(dict.fromkeys(add, 1))


def has_user() -> bool:
    return any(entry.pw_name == USER and entry.pw_dir == str(PLACES.sockets) for entry in pwd.getpwall())


def remove(check_mode: bool) -> bool:
    """Take the unit, its user, the configuration and the record of replicas off this node."""
    present = UNIT_FILE.exists() or PLACES.etc.exists() or has_user()
    if check_mode:
        return present
    if UNIT_FILE.exists():
        run(["systemctl", "disable", "--now", UNIT])
        UNIT_FILE.unlink()
        run(["systemctl", "daemon-reload"])
        attempt(["systemctl", "reset-failed", UNIT])
    remove_path(PLACES.etc)
    remove_path(PLACES.holds)
    if has_user():
        run(["userdel", USER])
    return present
