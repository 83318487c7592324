"""Our one nftables table: only the nodes may connect to what the service's user listens on.

Ray, torch and NCCL pick their ports at random, so a port list would either miss some or close the owner's too.
nftables knows a socket's owner only on the way out. The table therefore withholds the listener's SYN-ACK.
"""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Iterable
from pathlib import Path

from . import paths, store
from .errors import NodeError
from .process import attempt, complaint, run
from .store import Json

NFT = "/usr/sbin/nft"
TABLE = "gb10"
UNIT = "gb10-firewall.service"
RULES = paths.ETC / "firewall.nft"
_UNIT_FILE = paths.UNITS / UNIT
_ENABLED = paths.UNITS / "multi-user.target.wants" / UNIT
_DROP_IN = paths.UNITS / "nftables.service.d/gb10.conf"
_HEADER = f"# Written by gb10.cluster, format {store.FORMAT}."
# Adding a table that exists is no error, so this works with and without one.
_DELETE = f"table inet {TABLE}\ndelete table inet {TABLE}\n"

_UNIT_FILES = {
    _UNIT_FILE: f"""{_HEADER}
[Unit]
Description=Close the ports of Ray and vLLM to the LAN
StartLimitIntervalSec=0

[Service]
# It does not stay active, so each start of a unit that wants it loads the table again.
Type=oneshot
ExecStart={NFT} --file {RULES}

[Install]
WantedBy=multi-user.target
""",
    _DROP_IN: f"""{_HEADER} This service deletes every table when it starts, reloads or stops.
[Service]
ExecStartPost=-{NFT} --file {RULES}
ExecReload=-{NFT} --file {RULES}
ExecStopPost=-{NFT} --file {RULES}
""",
}


def _interface(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,15}", name, re.ASCII):
        raise NodeError(f"The interface name {name!r} cannot be used in a firewall rule. Rename the interface.")
    return f'"{name}"'


def _set(members: Iterable[object]) -> str:
    return "{ " + ", ".join(map(str, members)) + " }"


def _chains(spec: Json) -> dict[str, list[str]]:
    """`spec` is what the controller's `firewall_plan.spec` returns."""
    syn, syn_ack = "tcp flags & (syn | ack) == syn", "tcp flags & (syn | ack) == (syn | ack)"
    asking, answering = ['iifname "lo" accept'], ['oifname "lo" accept']
    if spec["interfaces"]:
        fabric = _set(map(_interface, spec["interfaces"]))
        answering.append(f"oifname {fabric} accept")
        if spec["subnets"]:  # the interface is not enough here, since a peer may forward for the LAN
            asking.append(f"iifname {fabric} ip saddr {_set(map(ipaddress.IPv4Network, spec['subnets']))} accept")
    if spec["peers"]:
        peers = _set(map(ipaddress.IPv4Address, spec["peers"]))
        asking.append(f"ip saddr {peers} accept")
        answering.append(f"ip daddr {peers} accept")
    if spec["open"]:
        answering.append(f"tcp sport {_set(map(int, spec['open']))} accept")
    asking += [f"tcp dport {_set(map(int, spec['closed']))} goto refuse", "tcp dport @tried goto refuse"]
    if spec["own"]:
        own, (first, last) = _set(map(ipaddress.IPv4Address, spec["own"])), map(int, spec["closed_on_own"])
        asking.append(f"ip daddr {own} tcp dport {first}-{last} goto refuse")
    # With its queue full, a listener answers with SYN cookies, which have no owner. So the queue must stay empty:
    # the reset ends this half-open connection, and @tried turns the next ones away before they make one.
    answering += ["update @tried { tcp sport }", "goto refuse"]
    return {
        "input": [f"{syn} jump asking"],
        "output": [f'{syn_ack} meta skuid "{paths.USER}" jump answering'],
        "asking": asking,
        "answering": answering,
        "refuse": ["meta l4proto tcp reject with tcp reset"],
    }


def ruleset(spec: Json) -> str:
    """One transaction that replaces the table. Each rule's comment names it, for `_is_loaded`."""
    lines = [_HEADER, f"{_DELETE}table inet {TABLE} {{"]
    lines.append("  set tried { type inet_service; size 65535; flags dynamic, timeout; timeout 5s; }")
    for chain, rules in _chains(spec).items():
        lines.append(f"  chain {chain} {{")
        if chain in ("input", "output"):
            lines.append(f"    type filter hook {chain} priority filter; policy accept;")
        lines += [f'    {rule} comment "{store.digest([chain, rule])}"' for rule in rules]
        lines.append("  }")
    return "\n".join([*lines, "}", ""])


def _listing() -> list[Json] | None:
    done = attempt([NFT, "--json", "list", "table", "inet", TABLE])
    return None if done.returncode else list(json.loads(done.stdout)["nftables"])


def _is_loaded(rules: str) -> bool:
    listing = _listing() or []
    live = [entry["rule"].get("comment") for entry in listing if "rule" in entry]
    dormant = any(entry["table"].get("flags") for entry in listing if "table" in entry)
    return bool(live) and not dormant and live == re.findall(r'comment "(\w+)"', rules)


def _validate(rules: str) -> None:
    done = attempt([NFT, "--check", "--file", "-"], stdin=rules)
    if done.returncode == 127:
        raise NodeError("nft is not installed. Install the package nftables, or set spark_firewall: false.")
    if done.returncode:
        raise NodeError(
            f"nftables refuses the firewall's rules, so they were not changed:\n{complaint(done)}\n"
            "If the kernel was updated, reboot. With spark_firewall: false the cluster runs open to the LAN."
        )


def apply(spec: Json, check_mode: bool) -> bool:
    """Install and load the table, and say whether anything had to change."""
    rules = ruleset(spec)
    stale = {path: text for path, text in {RULES: rules, **_UNIT_FILES}.items() if store.read_text(path) != text}
    if not stale and _ENABLED.is_symlink() and _is_loaded(rules):
        return False
    if check_mode:
        return True
    _validate(rules)
    for path, text in stale.items():
        path.parent.mkdir(0o755, exist_ok=True)
        store.write_bytes(path, text.encode())
    if stale.keys() - {RULES} or not _ENABLED.is_symlink():
        run(["systemctl", "enable", UNIT])  # this also makes systemd read the files
    run([NFT, "--file", RULES])
    return True


def remove(check_mode: bool) -> bool:
    """Take away the table, its unit and its files, and say whether there were any."""
    files = [path for path in (_ENABLED, *_UNIT_FILES, RULES) if path.is_symlink() or path.exists()]
    loaded = _listing() is not None
    if check_mode:
        return loaded or bool(files)
    for path in files:
        path.unlink()
    if files:
        _remove_if_empty(_DROP_IN.parent)
        attempt(["systemctl", "reset-failed", UNIT])
        run(["systemctl", "daemon-reload"])
    if loaded:
        run([NFT, "--file", "-"], stdin=_DELETE)
    return loaded or bool(files)


def _remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def surroundings() -> Json:
    """What else decides whether connections get through. `ufw` is None unless it is active."""
    ufw = None
    if re.search(r"^ENABLED=\W?yes", store.read_text(Path("/etc/ufw/ufw.conf")) or "", re.MULTILINE | re.IGNORECASE):
        ufw = {
            "status": attempt(["ufw", "status", "verbose"]).stdout,
            "added": attempt(["ufw", "show", "added"]).stdout,
        }
    cookies = store.read_text(Path("/proc/sys/net/ipv4/tcp_syncookies")) or ""
    return {"ufw": ufw, "always_cookies": cookies.strip() == "2"}
