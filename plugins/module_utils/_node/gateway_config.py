"""The texts that make HAProxy the gateway: its configuration and its unit. Pure functions.

Text from the inventory enters the configuration only as a digest or in base64, so it can never be read as syntax.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import paths
from .store import FORMAT, Json, digest

UNIT = "gb10-gateway"
USER = "gb10-gateway"
BACKEND = "replicas"
_HEADING = f"# Written by gb10.cluster, format {FORMAT}."


@dataclass(frozen=True)
class Places:
    """Where the gateway's files are."""

    etc: Path = paths.ETC / "gateway"
    holds: Path = paths.RUN / "gateway"
    sockets: Path = Path("/run", UNIT)

    @property
    def config(self) -> Path:
        return self.etc / "haproxy.cfg"

    @property
    def master(self) -> Path:
        return self.sockets / "master.sock"

    @property
    def files(self) -> list[str]:
        """HAProxy's arguments that name its configuration. Of a folder it reads the files that end in .cfg."""
        return ["-f", str(self.holds), "-f", str(self.config)]


def fingerprint(text: str) -> str:
    """What HAProxy's `sha2(256),hex` makes of a text."""
    return hashlib.sha256(text.encode()).hexdigest().upper()


def server(name: str) -> str:
    """A replica's name inside HAProxy: readable in the log, and unique whatever the host is called."""
    readable = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name[:24])
    return f"{readable}_{digest(name)}"


def replicas_line(replicas: Mapping[str, str]) -> str:
    """A line that is in the configuration only if it was written for these replicas."""
    return f"# replicas {digest(dict(replicas))}"


def _error(status: int, kind: str, code: str, message: str) -> str:
    body = json.dumps({"error": {"message": message, "type": kind, "param": None, "code": code}})
    return f"status {status} content-type application/json string '{body}' hdr Access-Control-Allow-Origin *"


_NO_KEY = _error(
    401, "invalid_request_error", "invalid_api_key", "Send the API key in the header Authorization: Bearer KEY."
)
_NO_REPLICA = _error(404, "invalid_request_error", "unknown_replica", "No replica is led by a node of that name.")
_BROKEN = _error(502, "server_error", "bad_gateway", "The model server broke off before it answered.")
_NOT_READY = _error(503, "server_error", "service_unavailable", "The model is not ready. Try again shortly.")
_PREFLIGHT = (
    "hdr Access-Control-Allow-Origin * hdr Access-Control-Allow-Methods * "
    "hdr Access-Control-Allow-Headers 'Authorization, *' hdr Access-Control-Max-Age 600"
)


def _binds(public: Json, places: Places) -> str:
    tls = f" ssl crt {places.etc / public['certificate']} alpn http/1.1" if public["certificate"] else ""
    lines = [f"bind 0.0.0.0:{public['port']}{tls}"]
    if public["ipv6"]:
        lines.append(f"bind :::{public['port']} v6only{tls}")
    return "\n    ".join(lines)


def _backends(replicas: Mapping[str, str]) -> str:
    ordered = sorted(replicas.items())
    servers = [
        f'    server {server(name)} {address} weight "${{GB10_WEIGHT_{server(name)}-1}}"\n' for name, address in ordered
    ]
    metrics = [
        f"\nbackend metrics_{fingerprint(name)}\n"
        f"    http-request set-path /metrics\n    server {server(name)} {address}\n"
        for name, address in ordered
    ]
    return "".join(servers + metrics)


def config(public: Json, replicas: Mapping[str, str], places: Places) -> str:
    """The whole configuration. Its `description` is a digest of the rest, by which a process tells what it runs."""
    engine_key = base64.b64encode(public["engine_key"].encode()).decode()
    body = f"""\
    log stdout format short daemon
    maxconn 4096
    nbthread 2
    noreuseport
    # A new process takes every replica for healthy until it has asked.
    max-spread-checks 50ms
    # HAProxy's own HTTP client is unused, and reading the system's certificates for it would slow every reload.
    httpclient.ssl.verify none
    ssl-default-bind-options ssl-min-ver TLSv1.2

defaults
    mode http
    log global
    log-format "%ci %HM %HPO %ST %b/%s %Ta ms %ts"
    option dontlog-normal
    option dontlognull
    option http-no-delay
    option abortonclose
    option idle-close-on-response
    # A connection of its own for each request, so none is sent just as vLLM closes an idle one.
    option http-server-close
    # Only a request that no replica has seen is tried again.
    retry-on conn-failure
    retries 2
    option redispatch 1
    timeout connect 5s
    timeout check 10s
    timeout http-request 30s
    timeout http-keep-alive 2m
    # A generation may be silent for as long as it likes. TCP's probes find a peer that is gone.
    timeout client 20d
    timeout server 20d
    timeout tunnel 20d
    timeout client-fin 30s
    option tcpka
    clitcpka-idle 60s
    clitcpka-intvl 15s
    clitcpka-cnt 4
    srvtcpka-idle 15s
    srvtcpka-intvl 5s
    srvtcpka-cnt 4
    http-error {_BROKEN}
    http-error {_NOT_READY} hdr Retry-After 5

frontend api
    {_binds(public, places)}
    bind unix@{places.sockets}/relay.sock mode 600

    # After a reload the older process knows neither today's key nor today's holds, so it hands new requests on.
    http-request set-var(txn.relay) bool(true) if {{ stopping }}
    acl relay var(txn.relay) -m found
    http-request allow if relay

    acl health path /health
    acl ready nbsrv({BACKEND}) gt 0
    http-request return status 200 if METH_GET health ready
    http-request return {_NOT_READY} hdr Retry-After 5 if METH_GET health

    # A browser asks this without the key. vLLM's allowed-origins still decides who may read the real answer.
    acl preflight req.fhdr(access-control-request-method) -m found
    http-request return status 204 {_PREFLIGHT} if METH_OPTIONS preflight

    acl bearer req.fhdr(authorization) -i -m beg "bearer "
    acl key req.fhdr(authorization),bytes(7),sha2(256),hex -m str {public["api_key_sha256"]}
    http-request return {_NO_KEY} hdr WWW-Authenticate Bearer unless bearer key
    http-request set-header Authorization "Bearer %[str({engine_key}),b64dec]"

    acl metrics path_reg ^/metrics/.
    use_backend successor if relay
    use_backend {BACKEND} unless metrics
    use_backend metrics_%[path,bytes(9),url_dec,sha2(256),hex]
    default_backend unknown_replica

backend successor
    server successor unix@{places.sockets}/relay.sock

backend unknown_replica
    http-request return {_NO_REPLICA}

{replicas_line(replicas)}
backend {BACKEND}
    balance leastconn
    option httpchk
    http-check send meth GET uri /health ver HTTP/1.1 hdr Host gateway
    http-check expect status 200
    default-server check inter 2s fastinter 500ms downinter 500ms rise 1 fall 3
{_backends(replicas)}"""
    return f"{_HEADING} The next run replaces any edit.\nglobal\n    description {digest(body)}\n{body}"


def weights(names: Iterable[str], held: Collection[str]) -> str:
    """What a starting HAProxy reads before its configuration. It names every replica: a reload keeps old variables."""
    lines = [f"    setenv GB10_WEIGHT_{server(name)} {int(name not in held)}\n" for name in sorted(names)]
    return f"{_HEADING}\nglobal\n{''.join(lines)}"


def unit(places: Places) -> str:
    haproxy = f"/usr/sbin/haproxy {' '.join(places.files)}"
    return f"""\
{_HEADING}
[Unit]
Description=Gateway to the vLLM replicas
After=network.target
StartLimitIntervalSec=0

[Service]
Type=notify
User={USER}
Group={USER}
SyslogIdentifier={UNIT}
RuntimeDirectory={places.sockets.name}
RuntimeDirectoryMode=0700
ExecStartPre=+/usr/bin/install -d -m 0755 {places.holds}
ExecStart={haproxy} -Ws -S {places.master},mode,600
ExecReload={haproxy} -c -q
ExecReload=/bin/kill -USR2 $MAINPID
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=1
LimitNOFILE=16384
OOMScoreAdjust=-500
CapabilityBoundingSet=
NoNewPrivileges=yes
LockPersonality=yes
PrivateDevices=yes
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectSystem=strict
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native

[Install]
WantedBy=multi-user.target
"""
