"""Bring the gateway to a new configuration, port, key or certificate without cutting a stream."""

import contextlib
import re
from collections.abc import Mapping

from ..base import credentials
from ..base.errors import NodeError
from ..base.store import file_diff, hidden_diff, read_text, render, write_bytes, write_json
from ..host import ports
from ..host.system_packages import disable_packaged_services
from ..schema.json_values import Json, digest
from . import haproxy_config, routing
from .haproxy_config import UNIT, USER
from .haproxy_control import Master


def _settings(port: int, certificate: str | None, node: str | None) -> Json:
    keys = credentials.read()
    named = {name: haproxy_config.fingerprint(key) for name, key in credentials.named().items() if key}
    optional = {"named_keys": named, "node": node}
    return {name: value for name, value in optional.items() if value} | {
        "port": port,
        "ipv6": ports.has_ipv6(),
        "certificate": f"tls-{digest(certificate)}.pem" if certificate else None,
        "api_key_sha256": haproxy_config.fingerprint(keys["api_key"]) if keys["api_key"] else "",
        "engine_key": keys["engine_key"],
    }


def _key_names(settings: Json) -> list[str]:
    return [haproxy_config.MAIN_KEY, *settings.get("named_keys", ())]


def _write(settings: Json, config: str, certificate: str | None, routes: str | None) -> None:
    etc = routing.PLACES.etc
    if not (settings["api_key_sha256"] and settings["engine_key"]):
        raise NodeError("This node has no API key yet, so the gateway cannot ask for one. Run site.yml.")
    routing.make_folder()
    try:
        if certificate:
            write_bytes(etc / settings["certificate"], certificate.encode(), 0o640, USER)
        routing.write_config(config)
        if routes and read_text(routing.PLACES.routes) != routes:
            write_bytes(routing.PLACES.routes, routes.encode())
        write_json(etc / "settings.json", settings, 0o600)
    finally:
        for path in etc.glob("tls-*.pem"):
            if path.name not in (read_text(routing.PLACES.config) or ""):
                path.unlink()


def _diff(settings: Json, config: str, certificate: str | None, routes: str | None) -> list[Json]:
    """Return a diff for each gateway file that these values would change."""
    etc, before = routing.PLACES.etc, read_text(routing.PLACES.config) or ""
    secret = {"settings.json": render(settings)} | ({settings["certificate"]: certificate} if certificate else {})
    shown = [file_diff(routing.PLACES.config, *map(haproxy_config.without_keys, (before, config)))] * (before != config)
    if routes and (old := read_text(routing.PLACES.routes)) != routes:
        shown.append(file_diff(routing.PLACES.routes, old, routes))
    return shown + [hidden_diff(etc / name) for name, text in secret.items() if read_text(etc / name) != text]


def apply(
    template: str,
    port: int,
    certificate: str | None,
    check_mode: bool,
    planned: Mapping[str, str],
    routes: str | None = None,
    node: str | None = None,
) -> Json:
    """Write the configuration, and have a running gateway load it.

    Only --check shows the `planned` replicas. With several gateways, `node` is this node's control address.
    """
    with contextlib.nullcontext() if check_mode else routing.locked():
        places, settings, present = routing.PLACES, _settings(port, certificate, node), routing.all_addresses()
        if check_mode:  # the keys that this run would have handed out
            template = re.sub(
                r"@KEY_SHA256 (\S+)@", lambda key: key[0] if key[1] in _key_names(settings) else "", template
            )
        replicas = dict(planned) if check_mode and planned else present
        config = haproxy_config.with_replicas(haproxy_config.with_keys(template, settings, places), replicas)
        running, diff = Master(places.master).running(), _diff(settings, config, certificate, routes)
        if replicas != present:
            record = places.etc / "replicas.json"
            diff.append(file_diff(record, read_text(record), render({"replicas": replicas})))
        moves = not running or (routing.public() or {}).get("port") != port
        # HAProxy would find this too, but only after pausing the port that it serves.
        if moves and (holder := ports.other_holder(port, UNIT, settings["ipv6"])):
            raise NodeError(
                f"The gateway cannot listen on port {port}, because {holder} holds it. Stop that program, or set "
                "spark_api_port to a free port. The gateway is as it was."
            )
        changed = disable_packaged_services(check_mode) or bool(diff) or (running and not routing.is_loaded())
        if diff and not check_mode:
            _write(settings, config, certificate, routes)
        if changed and not check_mode:
            routing.load()
        return {"changed": changed, "diff": diff}
