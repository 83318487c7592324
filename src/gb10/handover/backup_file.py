"""The file of `gb10 backup`: one JSON document in Ansible Vault, which `ansible-vault view` shows too.

A vault cannot tell a wrong password from a file that was cut short. So its label, in plain text, has its length.
"""

import json
import re
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import decode, write_bytes
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.decisions import Decisions
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.shapes import misfit, shape_of

from ..errors import BadInput
from . import vault

FORMAT = 1
_LARGEST = 2**29
_HEADER = re.compile(rb"\$ANSIBLE_VAULT;1\.\d;AES256(?:;gb10-backup-(\d+))?")


class Backup(TypedDict):
    version: str  # of gb10.cluster
    time: float
    tree: dict[str, dict[str, Any]]  # the inventory, with its secrets
    files: dict[str, str]
    decisions: Decisions
    keys: dict[str, Any]  # these four are as `restored` has them on a node
    locks: dict[str, str]
    models: dict[str, Any]
    images: dict[str, Any]
    usage: NotRequired[list[list[Any]]]  # as `usage.Row`


def write(path: Path, backup: Backup, password: bytes) -> None:
    _, *lines = vault.encrypt(json.dumps({"format": FORMAT, **backup}, indent=1).encode(), password).split()
    header = b"$ANSIBLE_VAULT;1.2;AES256;gb10-backup-%d" % sum(map(len, lines))
    try:
        write_bytes(path, b"\n".join([header, *lines, b""]), 0o600)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def is_backup(path: Path) -> bool:
    with path.open("rb") as stream:
        return b";gb10-backup-" in stream.read(64)


def read(path: Path) -> bytes:
    """Return a backup's vault text. Refuse a file that is none, or is not whole."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_LARGEST) if path.stat().st_size <= _LARGEST else b"too large"
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    first, *lines = decode(data).encode().split() or [b""]
    header, length = _HEADER.match(first), sum(map(len, lines))
    if not header and not b"$ANSIBLE_VAULT;1.2;AES256".startswith(first):
        raise BadInput(f"{path} is not a file of `gb10 backup`. Nothing was changed.")
    if not header or not lines or length < int(header[1] or 0):
        raise BadInput(f"{path} is cut short, so nothing was changed. Copy it again, or take an earlier backup.")
    if not re.fullmatch(rb"[0-9a-f]+", b"".join(lines)) or length != int(header[1] or length):
        raise BadInput(f"{path} is damaged, so nothing was changed. Copy it again, or take an earlier backup.")
    return b"\n".join([b"$ANSIBLE_VAULT;1.1;AES256", *lines])


def decrypt(path: Path, sealed: bytes, passwords: list[bytes]) -> Backup:
    if (plain := vault.decrypt(sealed, passwords)) is None:
        raise BadInput(f"The vault password is wrong for {path}, or the file was altered. Nothing was changed.")
    try:
        document = dict(json.loads(plain))
    except (ValueError, TypeError):
        document = {}
    if isinstance(number := document.get("format"), int) and number > FORMAT:
        raise BadInput(
            f"{path} has format {number}, and this gb10.cluster reads up to {FORMAT}, so nothing was changed. "
            "Update the collection."
        )
    if not Backup.__required_keys__ <= document.keys() or misfit(document["decisions"], shape_of(Decisions)):
        raise BadInput(f"{path} is a vault, but not a file of `gb10 backup`. Nothing was changed.")
    return cast(Backup, document)
