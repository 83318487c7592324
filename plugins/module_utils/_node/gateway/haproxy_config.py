"""Fill the role gateway's HAProxy template with this node's keys and replicas. It does no I/O."""

import base64
import calendar
import functools
import hashlib
import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import NodeError
from ..base.owners_env import BLANK
from ..base.store import FORMAT
from ..schema import paths
from ..schema.decisions import KeyRule
from ..schema.json_values import Json, digest
from ..schema.slots import Slot

UNIT = "gb10-gateway"
USER = "gb10-gateway"
BACKEND = "replicas"
ROUTER_CHECK = "router_alive"  # the backend that checks the router's health
MAIN_KEY = "main"  # what the log calls spark_api_key
_HEADING = f"# Written by gb10.cluster, format {FORMAT}."


@dataclass(frozen=True)
class Places:
    """Where the gateway's files are."""

    etc: Path = paths.ETC / "gateway"
    holds: Path = paths.RUN / "gateway"
    sockets: Path = Path("/run", UNIT)
    persistent_holds: Path = paths.STATE / "holds"  # a file for each held replica, which outlasts a reboot

    def persistent_hold_file(self, name: str) -> Path:
        return self.persistent_holds / f"{server(name)}.cfg"

    @property
    def config(self) -> Path:
        return self.etc / "haproxy.cfg"

    @property
    def routes(self) -> Path:
        return self.etc / "routes.json"

    @property
    def replicas(self) -> Path:
        return self.etc / "replicas.json"

    @property
    def master(self) -> Path:
        return self.sockets / "master.sock"


def fingerprint(text: str) -> str:
    """Return a text's SHA-256 as HAProxy's `sha2(256),hex` writes it."""
    return hashlib.sha256(text.encode()).hexdigest().upper()


def qualified(slot: Slot, lead: str) -> str:
    """Return the gateway's name for a slot's replica on a lead node."""
    return f"{slot.name}|{lead}" if slot.name else lead


def split_qualified(name: str) -> tuple[str, str]:
    """Return the slot and the lead of a `qualified` name."""
    slot, _, lead = name.rpartition("|")
    return slot, lead


def backend(slot: str) -> str:
    return f"{BACKEND}-{slot}" if slot else BACKEND


def metrics_backend(name: str) -> str:
    return f"metrics_{fingerprint(name)}"


@functools.cache
def server(name: str) -> str:
    """Return a replica's name inside HAProxy: readable in the log, and unique whatever the host is called."""
    readable = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name[:24])
    return f"{readable}_{digest(name)}"


def replicas_line(replicas: Mapping[str, str]) -> str:
    """Return a line that is in the configuration only if it was written for these replicas."""
    return f"# replicas {digest(dict(replicas))}"


def _server_lines(name: str, address: str) -> str:
    """Return a replica's server, and the rule that follows the router's choice of it unless it is held or down."""
    line = f'    server {server(name)} {address} weight "${{GB10_WEIGHT_{server(name)}-1}}"'
    # replicas.json can be rebuilt from the comment.
    line += f"  # {name.encode().hex()}" * bool(split_qualified(name)[0])
    is_chosen = f"{{ req.hdr(x-gb10-replica) -m str {server(name)} }} {{ srv_uweight({server(name)}) gt 0 }}"
    return f"{line}\n    use-server {server(name)} if {is_chosen}\n"


def _backends(config: str, replicas: Mapping[str, str]) -> str:
    """Return the configuration's backends with these replicas as servers, and a metrics backend for each replica."""
    ordered, text = sorted(replicas.items()), []
    for head, name in re.findall(rf"^(backend ({BACKEND}\S*)\n.*?    default-server .*?\n)", config, re.M | re.S):
        servers = (_server_lines(*replica) for replica in ordered if backend(split_qualified(replica[0])[0]) == name)
        text.append(head + "".join(servers))
    for name, address in ordered:
        rule = "    http-request set-path /metrics\n"
        text.append(f"backend {metrics_backend(name)}\n{rule}    server {server(name)} {address}\n")
    return "\n".join(text)


def with_secrets(template: str, settings: Json, places: Places) -> str:
    """Fill in the engine's key and the certificate's path."""
    engine_key = base64.b64encode(settings["engine_key"].encode()).decode()
    certificate = f"{places.etc}/{settings['certificate']}"
    return template.replace("@ENGINE_KEY_BASE64@", engine_key).replace("@CERTIFICATE@", certificate)


def _key_lines(name: str, rule: KeyRule) -> str:
    if not re.fullmatch(r"[\w.-]+ [0-9A-F]{64}", f"{name} {rule['sha256']}", re.ASCII):
        raise NodeError(f"The record of the key {name!r} is damaged. Run site.yml.")
    matches = " || ".join(f"{{ var(txn.{place}_key) -m str {rule['sha256']} }}" for place in ("bearer", "header"))
    kind = "metrics_key" if rule["access"] == "metrics" else "named_key"
    acl = f"    acl {kind} var(txn.key) -m str {name}\n" * (name != MAIN_KEY)
    if last_day := rule.get("limits", {}).get("expires"):
        has_ended = f"{{ date -m int ge {calendar.timegm(time.strptime(last_day, '%Y-%m-%d')) + 86400} }}"
        acl += f"    http-request set-var(txn.expired) str({name}) if {has_ended} {{ var(txn.key) -m str {name} }}\n"
    return f"    http-request set-var(txn.key) str({name}) if {matches}\n{acl}"


def with_keys(config: str, keys: Mapping[str, KeyRule]) -> str:
    """Replace the keys that the configuration accepts."""
    lines = "".join(_key_lines(name, rule) for name, rule in sorted(keys.items()))
    return re.sub(r"(?s)(?<=    # keys\n).*?(?=    # end of keys\n)", lambda _: lines, config)


def without_keys(config: str) -> str:
    """Blank what `with_secrets` and `with_keys` have put in, for --diff."""
    return re.sub(r"(?<=,hex -m str )\w*|(?<=_key\) -m str )\w*|(?<=Bearer %\[str\()[^)]*", BLANK, config)


def with_replicas(config: str, replicas: Mapping[str, str]) -> str:
    """Replace the configuration's replicas. `description` becomes a digest, which a running HAProxy reports."""
    parts = re.match(r"(.*?    description )\S+\n(.*\n)# replicas ?\w*\n(.*    default-server .*)", config, re.S)
    if not parts:
        raise NodeError("The gateway's configuration is damaged, so its replicas cannot change. Run site.yml.")
    body = f"{parts[2]}{replicas_line(replicas)}\n{_backends(parts[3], replicas)}"
    return f"{parts[1]}{digest(body)}\n{body}"


def weights(names: Iterable[str], held: Collection[str]) -> str:
    """Return the weights file, which HAProxy reads first. It lists all replicas, since a reload keeps old variables."""
    lines = [f"    setenv GB10_WEIGHT_{server(name)} {int(name not in held)}\n" for name in sorted(names)]
    return f"{_HEADING}\nglobal\n{''.join(lines)}"
