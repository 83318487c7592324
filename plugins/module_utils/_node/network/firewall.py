"""Load, read and remove our one nftables table. Its rules are in the role firewall."""

import contextlib
import json
import re
from pathlib import Path

from ..base import systemd
from ..base.errors import NodeError
from ..base.process import attempt, complaint, run
from ..base.store import read_text, write_bytes
from ..base.unit_files import unit_file
from ..schema import paths

_NFT, _TABLE = "/usr/sbin/nft", ("table", "inet", "gb10")


def loaded_rules() -> list[str] | None:
    """Return the comment of each rule that is in force, or None if there is no table."""
    done = attempt([_NFT, "--json", "list", *_TABLE])
    if done.returncode:
        return None
    listing = json.loads(done.stdout)["nftables"]
    dormant = any(entry["table"].get("flags") for entry in listing if "table" in entry)
    return [entry["rule"].get("comment", "") for entry in listing if "rule" in entry and not dormant]


def load(rules: str) -> None:
    """Store the rules and put them in force, if nftables accepts them."""
    done = attempt([_NFT, "--check", "--file", "-"], stdin=rules)
    if done.returncode == 127:
        raise NodeError("nft is not installed. Install the package nftables, or set spark_firewall: false.")
    if done.returncode:
        raise NodeError(
            f"nftables refuses the firewall's rules, so they were not changed:\n{complaint(done)}\n"
            "If the kernel was updated, reboot. With spark_firewall: false the cluster runs open to the LAN."
        )
    write_bytes(paths.FIREWALL_RULES, rules.encode())
    run([_NFT, "--file", paths.FIREWALL_RULES])


def remove(check_mode: bool) -> bool:
    """Remove the table, its unit and its files. Return whether any of them existed."""
    files, loaded = [paths.FIREWALL_RULES, paths.NFTABLES_DROP_IN], loaded_rules() is not None
    removed = systemd.remove_service(unit_file("gb10-firewall"), files, check_mode)
    if removed and not check_mode:
        with contextlib.suppress(OSError):  # the owner has drop-ins too
            paths.NFTABLES_DROP_IN.parent.rmdir()
    if loaded and not check_mode:
        run([_NFT, "delete", *_TABLE])
    return loaded or removed


def ufw() -> dict[str, str] | None:
    """Return ufw's policy and rules, or None if it is off."""
    if not re.search(r"^ENABLED=\W?yes", read_text(Path("/etc/ufw/ufw.conf")) or "", re.MULTILINE | re.IGNORECASE):
        return None
    return {"status": attempt(["ufw", "status", "verbose"]).stdout, "added": attempt(["ufw", "show", "added"]).stdout}
