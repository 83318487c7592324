"""The table of the files that we store on a node: how each is checked, and how a damaged one is repaired.

A file with a spare copy is read from that copy while it is damaged, and the next run puts it back. The other columns
say what happens without an intact copy. `artifact` checks the files that a receipt lists, against that receipt.
"""

import fnmatch
import glob
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..schema import paths, slots
from ..schema.decisions import Decisions
from ..schema.deployments import Deployment, HistoryEntry, ModelLabel, StoredDeployment
from ..schema.inventories import Inventories
from ..schema.json_values import Json, digest
from ..schema.metrics_records import Settings as MetricsSettings
from ..schema.shapes import NUMBER, misfit, shape_of
from ..schema.slots import Slot
from ..schema.step_records import Note, SwapNote
from ..schema.unit_names import BY_NAME, SERVICES, UNITS

Check = Callable[[Path, bytes], str]  # returns what is wrong with a file's content; empty if nothing
Reader = Callable[[Path], Json | None]
# rewritten: a step of site.yml writes it anew. dropped: it is deleted, and made again when needed. lost: only the
# owner can mend it.
Fate = Literal["rewritten", "dropped", "lost"]
HEADER = b"# Written by gb10.cluster"


@dataclass(frozen=True)
class StoredFile:
    pattern: Path
    check: Check | None = None  # for a file that is not JSON
    shape: object = None
    spare: bool = True
    fate: Fate = "rewritten"
    stand_in: Callable[[Slot, Reader], Json | None] | None = None  # rebuilds the content from the node's other files
    mode: int = 0o640  # of a file that is written from its stand-in
    shared_name: bool = False  # the owner may have a file of this name
    in_any_slot: bool = False  # then the pattern's * stands for the slot

    def slot_of(self, path: Path) -> Slot:
        before, _, after = str(self.pattern).partition("*")
        return Slot(str(path).removeprefix(before).removesuffix(after)) if self.in_any_slot else slots.FIRST


def _for_every_slot(*rows: StoredFile) -> list[StoredFile]:
    """Return these rows, which describe the first slot, and a copy of each that matches any other slot."""
    return [*rows, *(replace(row, pattern=Slot("*").own(row.pattern), in_any_slot=True) for row in rows)]


def _check_header(_: Path, data: bytes) -> str:
    return "" if data.startswith(HEADER) else "it does not begin as ours do"


def _holds(word: str) -> Check:
    return lambda _, data: "" if word.encode() in data else f"it has no '{word}'"


def _key(_: Path, data: bytes) -> str:
    key = data.strip()
    return "" if re.fullmatch(rb"[!-~]+", key) and not re.fullmatch(rb'null|\[\]|\{(".*)?\}', key) else "it is no key"


def _program(_: Path, data: bytes) -> str:
    return "" if zipfile.is_zipfile(io.BytesIO(data)) else "it is not a whole archive"


def _check_haproxy(_: Path, data: bytes) -> str:
    found = re.search(r"^    description (\w+)\n(.*)", data.decode(errors="replace"), re.MULTILINE | re.DOTALL)
    return "" if found and found[1] == digest(found[2]) else "it does not match its checksum"


def _certificate(path: Path, data: bytes) -> str:
    return "" if digest(data.decode(errors="replace")) in path.name else "it does not match its checksum"


def _check_release_lock(path: Path, data: bytes) -> str:
    try:
        wanted = json.loads(path.with_name(paths.RECEIPT).read_bytes())["lock_sha256"]
    except (OSError, ValueError, LookupError, TypeError):
        return "" if re.search(rb"(?m)^\w", data) else "it names no package"
    return "" if not isinstance(wanted, str) or wanted == hashlib.sha256(data).hexdigest() else "it is not the lock"


def _accepted_part(slot: Slot, read: Reader, part: str) -> Json | None:
    """Return a part of the newest accepted deployment, unless a change has begun since."""
    records = [] if slot.own(paths.ATTEMPT).exists() else (read(slot.own(paths.HISTORY)) or {}).get("accepted")
    return dict(records[0]["bundle"][part]) if records else None


def _secret_env(slot: Slot, read: Reader) -> Json | None:
    env = _accepted_part(slot, read, "secret_env")
    return None if env is None else {"env": env}


def _routes(_: Slot, read: Reader) -> Json | None:
    """Rebuild the list of replicas from HAProxy's configuration, which has each name's hash and may have the name."""
    text = (_GATEWAY / "haproxy.cfg").read_text(errors="replace")
    names = [*(read(paths.DEPLOYMENT) or {}).get("cluster", [])]
    names += [bytes.fromhex(name).decode() for name in re.findall(r" weight \S+  # ((?:\w\w)+)$", text, re.MULTILINE)]
    servers = dict(re.findall(r"^    server \w*_(\w+) (\S+) weight ", text, re.MULTILINE))
    return {"replicas": {name: servers[digest(name)] for name in names if digest(name) in servers}}


_GATEWAY = paths.ETC / "gateway"
_WATCHDOGS = paths.RUN.with_name("gb10-watchdog*")
_TEXTS = {str: str}
_HISTORY = {"accepted": [shape_of(HistoryEntry)], "rolled_back?": (shape_of(StoredDeployment), None)}
_RELEASE = {"id": str, "lock_sha256": str, "created": NUMBER, "nccl": (dict, None), "replaced": [str]}
_RELEASE |= {"packages": (str, None), "vllm": (str, None), "amended?": (dict, None), "image?": {"folder": str}}
_PIN = {"id": str, "name": str, "commit": (str, None), "config": str, "files": dict, "weight_bytes": int}
_SETTINGS = {"port": int, "ipv6": bool, "certificate": (str, None), "api_key_sha256": str, "engine_key": str}
_META: dict[str, object] = {"packages": {"lock_sha256": str}, "nccl": {"version": str}, "images": {"pin": dict}}
_FILES = {str: {"size": int, "sha256": str}}

TABLE = (
    # What runs, and what a failed change returns to
    *_for_every_slot(
        StoredFile(paths.MODEL, shape=shape_of(ModelLabel)),
        StoredFile(
            paths.DEPLOYMENT,
            shape=shape_of(Deployment),
            stand_in=lambda slot, read: _accepted_part(slot, read, "document"),
        ),
        StoredFile(paths.HISTORY, shape=_HISTORY),
        StoredFile(paths.ATTEMPT, shape={"intent": str}, stand_in=lambda *_: {"intent": "change"}),
        StoredFile(paths.CHANGE, shape=shape_of(Note), fate="dropped"),
        StoredFile(paths.GATED, shape={"id": str}, spare=False, fate="dropped"),
        *(StoredFile(paths.UNITS / f"{unit}.service", _check_header, shared_name=True) for unit in UNITS),
        *(StoredFile(paths.ETC / f"{name}.env", _check_header) for name in (*UNITS, "owner")),
        StoredFile(paths.SECRET_ENV, shape={"env": dict}, stand_in=_secret_env),
    ),
    StoredFile(paths.SWAP, shape=shape_of(SwapNote), fate="dropped"),
    StoredFile(paths.DECISIONS, shape=shape_of(Decisions), fate="dropped"),
    StoredFile(paths.INVENTORIES, shape=shape_of(Inventories), fate="dropped"),
    StoredFile(paths.RESTORED, shape={"keys": dict}, spare=False, fate="dropped"),
    StoredFile(paths.RUNTIME, _program),
    *(StoredFile(paths.UNITS / f"{unit}*.service.d/gb10-container.conf", _check_header) for unit in UNITS),
    *(StoredFile(paths.UNITS / f"{unit}.service", _check_header) for unit in (*SERVICES, "gb10-fabric-undo")),
    *(StoredFile(paths.UNITS / f"{unit}-*.service", _check_header) for unit in SERVICES if BY_NAME[unit].per_model),
    # Secrets
    *(StoredFile(path, _key) for path in (paths.API_KEY, paths.ENGINE_KEY, paths.RAY_TOKEN)),
    StoredFile(paths.NAMED_KEYS / "*.key", _key),
    StoredFile(paths.KEY_LINEAGE, shape={"api_key": [str], "engine_key": [str], "ray_token": [str]}),
    # The gateway and the watchdog
    StoredFile(_GATEWAY / "settings.json", shape=_SETTINGS),
    StoredFile(_GATEWAY / "replicas.json", shape={"replicas": _TEXTS}, fate="dropped", stand_in=_routes, mode=0o644),
    StoredFile(paths.STATE / "holds/*.cfg", _check_header),
    StoredFile(_GATEWAY / "haproxy.cfg", _check_haproxy),
    StoredFile(_GATEWAY / "tls-*.pem", _certificate),
    StoredFile(paths.ADDRESS_SETTINGS, _check_header),
    StoredFile(_GATEWAY / "routes.json", shape={"models": [{"name": str, "slot": str}], "keys": {str: [str]}}),
    *_for_every_slot(
        StoredFile(paths.WATCHDOG_SETTINGS, shape={"node": str, "patience": NUMBER, "port": int, "restarts": int}),
        StoredFile(paths.STATE / "watchdog.json", shape={"restarts": int, "state": str}, spare=False, fate="dropped"),
    ),
    # Monitoring
    StoredFile(paths.METRICS_SETTINGS, shape=shape_of(MetricsSettings)),
    StoredFile(paths.ALERT_URL, _holds("://"), spare=False),
    StoredFile(paths.DASHBOARD, _holds("</html>")),
    *(
        StoredFile(path, _check_header)
        for path in (paths.PROMETHEUS_SETTINGS, paths.ALERT_RULES, paths.ALERTMANAGER_SETTINGS)
    ),
    StoredFile(paths.POSTED_ALERTS, shape={"posted": _TEXTS}, spare=False, fate="dropped"),
    # The network and the host. netplan's own tools rewrite a file without its comments.
    StoredFile(paths.NETPLAN, _holds("network:")),
    StoredFile(paths.SYSCTL, _holds("net.")),
    StoredFile(paths.FIREWALL_RULES, _check_header),
    StoredFile(paths.NFTABLES_DROP_IN, _check_header),
    StoredFile(paths.JOURNAL_SETTINGS, _check_header),
    StoredFile(paths.CARRIER_SETTINGS, _check_header),
    StoredFile(paths.STATE / "fabric-undo.json", shape={"files": dict, "added": dict, "mtus": dict}),
    StoredFile(paths.NETWORK_BACKUP, shape={"files": {str: {"versions": list, "left": str}}}, fate="lost"),
    StoredFile(paths.CLAIMED_SERVICES, shape={}, stand_in=lambda *_: {}),
    StoredFile(
        paths.OUR_EARLYOOM,
        shape={"purge": bool, "finished": bool},
        stand_in=lambda *_: {"purge": False, "finished": False},
    ),
    # Receipts, pins, locks and notes
    StoredFile(paths.RELEASES / "*" / paths.RECEIPT, shape=_RELEASE, fate="dropped"),
    StoredFile(paths.RELEASES / "*/requirements.txt", _check_release_lock),
    *(
        StoredFile(
            root / "*" / paths.RECEIPT,
            shape={"digest": str, "files": _FILES, "meta": _META.get(kind, dict)},
            fate="dropped",
        )
        for kind, root in paths.ARTIFACTS.items()
    ),
    StoredFile(paths.ARTIFACTS["models"] / "*" / paths.PIN, shape=_PIN | {"parts": {str: dict}}, fate="dropped"),
    StoredFile(paths.ARTIFACTS["packages"] / "*/resolved.txt", _holds("--hash"), fate="dropped"),
    StoredFile(paths.STORE, shape={"path": (str, None), "old": [str]}, fate="dropped"),
    StoredFile(paths.REHEARSED, shape={"passed": [{"inputs": str, "verdicts": [dict]}]}, spare=False, fate="dropped"),
    StoredFile(paths.STATE / "kinds.json", shape={"models": _TEXTS}, fate="dropped"),
    StoredFile(paths.FP8_PROBE, shape={"releases": [str]}, fate="dropped"),
    # Short-lived, and mostly in memory
    StoredFile(paths.RUN / "gateway/holds.json", shape={"since": {str: NUMBER}}, fate="dropped"),
    StoredFile(paths.RUN / "gateway/weights.cfg", _check_header, fate="dropped"),
    *(
        StoredFile(path, shape=shape, spare=False, fate="dropped")
        for path, shape in {
            paths.LOCK: {"run": {"id": str, "who": str}, "timeout": NUMBER},
            paths.PERSISTENT_LOCK: {"run": {"id": str, "who": str}, "timeout": NUMBER},
            paths.RUN / "ticket.json": {"secret": str},
            paths.STATUS / "*.json": {"state": str, "step": str},
            paths.RUN.with_name("gb10-*") / "started.json": {"fingerprint": str},
            _WATCHDOGS / "memory.json": {"memory": dict},
            _WATCHDOGS / paths.PARKED.name: {"time": NUMBER, "parked": bool, "final": bool},
            _WATCHDOGS / "joined.json": {"invocations": [str]},
        }.items()
    ),
)
_PATTERNS = [(re.compile(fnmatch.translate(str(row.pattern))), len(row.pattern.parts), row) for row in TABLE]


def row_of(path: Path) -> StoredFile | None:
    name, depth = str(path), len(path.parts)
    return next((row for pattern, parts, row in _PATTERNS if parts == depth and pattern.match(name)), None)


def present() -> list[Path]:
    """List the table's files that exist on this node. Paths through a symbolic link to a release are left out."""
    found = [Path(name) for row in TABLE for name in sorted(glob.glob(str(row.pattern), include_hidden=True))]
    return [path for path in found if not (path.parent.parent == paths.RELEASES and path.parent.is_symlink())]


def content_fault(row: StoredFile, path: Path, data: bytes, newest_format: int) -> str:
    """Describe what is wrong with a file's content; empty if nothing. A newer format is not checked."""
    if not data.strip(b"\0 \n"):
        return "it is empty"
    if row.check:
        return row.check(path, data)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return "it is not whole JSON"
    if fault := misfit(document, {"format": int}):
        return fault
    return "" if document["format"] > newest_format else misfit(document, row.shape)
