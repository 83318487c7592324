"""Run netplan's generator in a scratch folder, to validate a change and to learn which generated files it alters.

The generator never runs on the live system. There it would first delete every generated profile, the LAN's included,
and then stop at the first error in any of the owner's files. `netplan get` does not find all of those errors.
"""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from ..base.errors import NodeError
from ..base.process import attempt
from ..schema import paths
from .adoption import NETPLAN_FOLDERS
from .network_backup import Snapshots, put_back, snapshot

GENERATOR = Path("/usr/libexec/netplan/generate")
PROFILES = Path("/run/NetworkManager/system-connections")
_NETWORKD = Path("/run/systemd/network")
_NOISE = re.compile(r"(?m)^.*\n *\^ *$|^.*WARNING.*$")  # the line that an error quotes may hold a password


def profile(interface: str) -> Path:
    """Return the file that our definition of an interface becomes under NetworkManager."""
    return PROFILES / f"netplan-{interface}.nmconnection"


def networkd_file(interface: str) -> Path:
    """Return the file that our definition of an interface becomes under systemd-networkd."""
    return _NETWORKD / f"10-netplan-{interface}.network"


def _inputs(changes: Snapshots) -> dict[str, bytes]:
    """Read the node's netplan files as they will be after the changes."""
    present = [path for folder in NETPLAN_FOLDERS for path in Path("/", folder).glob("[!.]*.yaml")]
    texts = {}
    for path in present:
        try:
            texts[str(path)] = b"" if str(path) in changes else path.read_bytes()
        except OSError as error:
            raise NodeError(f"{path} cannot be read: {error.strerror}.") from None
    return texts


def _with_file_names(complaint: str, root: Path) -> str:
    """Add the files that hold a definition, where the generator names only the definition."""
    if not (named := re.match(r"ERROR: ([^\s:]+):", complaint)):
        return complaint
    key = re.compile(rf"""[\s{{,"']{re.escape(named[1])}["']?\s*:""")
    files = [path for path in sorted(root.rglob("*.yaml")) if key.search(path.read_text(errors="replace"))]
    return ": ".join(filter(None, [", ".join(map(str, files)), complaint.removeprefix("ERROR: ")]))


def _generate(changes: Snapshots) -> Snapshots:
    """Return the files that netplan would generate after the changes, by their path on the node."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, text in _inputs(changes).items():
            (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / name[1:]).write_bytes(text)
        for name, content in changes.items():
            put_back(root / name[1:], content)
        given = set(root.rglob("*"))
        done = attempt([GENERATOR, "--root-dir", root])
        if done.returncode:
            complaint = _NOISE.sub("", done.stderr).strip() or f"The generator ended with status {done.returncode}."
            raise NodeError(_with_file_names(complaint, root).replace(scratch, ""))
        made = (path for path in root.rglob("*") if path not in given and (path.is_symlink() or path.is_file()))
        return {f"/{path.relative_to(root)}": snapshot(path) for path in made}


def fault() -> str:
    """Return netplan's error about the owner's files, or "". An error in our own file is ignored, since we fix it."""
    complaint = ""
    attempts: list[Snapshots] = [{}, {str(paths.NETPLAN): None}]
    for changes in attempts if GENERATOR.exists() else ():
        try:
            _generate(changes)
        except NodeError as error:
            complaint = str(error)
        else:
            return ""
    return complaint


def generated_changes(changes: Snapshots, interfaces: Collection[str]) -> Snapshots:
    """Return the generated files that the changes alter, and those of these interfaces. None means deleted.

    Edits that the owner has saved and not applied are on both sides of the comparison, and so stay unapplied.
    """
    try:
        after = _generate(changes)
    except NodeError as error:
        raise NodeError(f"netplan rejects the configuration; nothing was changed.\n{error}") from None
    before: Mapping[str, object]
    try:
        before = _generate({})
    except NodeError:  # the changes take the faulty definition away
        before = {str(path): snapshot(path) for path in (*PROFILES.glob("netplan-*"), *_NETWORKD.glob("*-netplan-*"))}
    altered = {name for name in {*before, *after} if before.get(name) != after.get(name)}
    altered |= {str(file(interface)) for interface in interfaces for file in (profile, networkd_file)}
    return {name: after.get(name) for name in sorted(altered) if name in after or Path(name).exists()}
