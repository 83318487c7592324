"""Read the state of the users, folders, files and services that the roles set up on a node."""

import grp
import os
import pwd
import re
from pathlib import Path

from ..base import credentials, systemd
from ..base.store import file_sha256, read_json, read_text
from ..base.unit_files import unit_file
from ..gateway import haproxy_config, routing
from ..host import ports, safeguards
from ..network import firewall
from ..schema import paths
from ..schema.facts import Setup
from ..schema.json_values import digest
from ..schema.slots import Slot
from ..schema.unit_names import BY_NAME, SERVICES, UNITS
from ..teardown import services
from ..watchdog import places

# Not from 999 down, as useradd would: containers often run under that id, and the firewall closes our user's ports.
_IDS = range(810, 100, -1)


def _drop_ins(slot: Slot) -> list[Path]:
    roots = (paths.UNITS, Path("/run/systemd/system"))
    return [
        path for root in roots for unit in UNITS for path in sorted(root.glob(f"{slot.unit(unit)}.service.d/*.conf"))
    ]


def _assigned(drop_in: Path) -> list[str]:
    """Return the names that a drop-in assigns with Environment=. The values may be secret."""
    lines = re.findall(r"(?m)^\s*Environment\s*=(.*)", re.sub(r"\\\r?\n", " ", read_text(drop_in) or ""))
    return [name for line in lines for name in re.findall(r"""(?:^|\s)["']?(\w+)=""", line)]


def observe(slot: Slot, watchdog_port: int) -> Setup:
    users, states = pwd.getpwall(), systemd.show_slot_units(slot, SERVICES)
    groups = {group.gr_name: group.gr_gid for group in grp.getgrall()}
    taken = {*(user.pw_uid for user in users), *groups.values()}
    files = [
        *map(unit_file, slot.units(BY_NAME)),
        slot.own(paths.MODEL),
        paths.JOURNAL_SETTINGS,
        paths.CARRIER_SETTINGS,
    ]
    for unit in BY_NAME.values():
        files += [slot.own(path) if unit.per_model else path for path in (*unit.settings, *unit.other_files)]
    port = (read_json(slot.own(paths.WATCHDOG_SETTINGS)) or {}).get("port")
    listening = port == watchdog_port and systemd.alive(states[places.UNIT])
    return Setup(
        missing_folders=[str(folder) for folder in paths.FOLDERS if not os.path.lexists(folder)],
        missing_users=sorted({paths.USER, haproxy_config.USER} - {user.pw_name for user in users}),
        free_id=groups.get(paths.USER) or next(number for number in _IDS if number not in taken),
        program=file_sha256(paths.RUNTIME) if paths.RUNTIME.is_file() else None,
        files={str(path): digest(read_text(path)) for path in files},
        drop_ins={str(path): _assigned(path) for path in _drop_ins(slot)},
        present=[name for name, remove in services.REMOVE.items() if remove(True)]
        + [places.UNIT] * services.remove_watchdog(slot, True),
        active=[name for name, state in states.items() if state["ActiveState"] in ("active", "reloading")],
        enabled=[name for name, state in states.items() if state["UnitFileState"] == "enabled"],
        named_keys=list(credentials.named()),
        tls=any(routing.PLACES.etc.glob("tls-*.pem")) or bool((routing.public() or {}).get("tls")),
        members=(read_json(paths.METRICS_SETTINGS) or {}).get("nodes", {}),
        watchdog_started=(read_json(slot.in_own_folder(places.STARTED)) or {}).get("fingerprint"),
        watchdog_port_holder="" if listening else ports.other_holder(watchdog_port, slot.unit(places.UNIT)),
        firewall_rules=firewall.loaded_rules() or [],
        ufw=firewall.ufw(),
        has_network_manager=paths.CARRIER_SETTINGS.parent.is_dir(),
        always_cookies=(read_text(Path("/proc/sys/net/ipv4/tcp_syncookies")) or "").strip() == "2",
        ipv6=ports.has_ipv6(),
        volatile_journal=safeguards.volatile_journal(),
        earlyoom=safeguards.earlyoom(),
    )
