"""Bring the gateway to a new configuration, port, key or certificate without cutting a stream."""

import contextlib
from collections.abc import Mapping
from typing import Any, cast

from ..base import credentials, remembered
from ..base.errors import NodeError
from ..base.store import file_diff, hidden_diff, read_json, read_text, render, write_bytes, write_json
from ..host import ports
from ..host.system_packages import disable_packaged_services
from ..schema.decisions import KeyRule, accepted_keys
from ..schema.json_values import Json, digest
from . import haproxy_config, router_unit, routing
from .haproxy_config import MAIN_KEY, UNIT, USER
from .haproxy_control import Master


def _with_hashes(settings: Json, keys: Mapping[str, KeyRule]) -> Json:
    named = {name: rule["sha256"] for name, rule in keys.items()}
    main = named.pop(MAIN_KEY, "")
    return {name: value for name, value in settings.items() if name != "named_keys"} | {
        "api_key_sha256": main,
        **({"named_keys": named} if named else {}),
    }


def _held() -> dict[str, str]:
    """Return the SHA-256 of each API key in this node's files."""
    keys = credentials.named() | {MAIN_KEY: credentials.read()["api_key"]}
    return {name: haproxy_config.fingerprint(key) for name, key in keys.items() if key}


def are_keys_decided() -> bool:
    """Tell whether this node's files have the keys that its decisions name."""
    return _held() == {name: rule["sha256"] for name, rule in accepted_keys(remembered.read()).items()}


def _own_keys(rules: Mapping[str, Json], check_mode: bool) -> dict[str, KeyRule]:
    """Complete each key's rule from this node's files. With --check, a new key has no file yet."""
    held = _held()
    if not check_mode and (missing := rules.keys() - held.keys() - {MAIN_KEY}):
        raise NodeError(f"This node does not have the key {min(missing)} yet. Run site.yml.")
    return {name: cast(KeyRule, rules[name] | {"sha256": held[name]}) for name in rules.keys() & held.keys()}


def _settings(port: int, certificate: str | None, node: str | None) -> Json:
    return ({"node": node} if node else {}) | {
        "port": port,
        "ipv6": ports.has_ipv6(),
        "certificate": f"tls-{digest(certificate)}.pem" if certificate else None,
        "engine_key": credentials.read()["engine_key"],
    }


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
    rules: Mapping[str, Json],
    certificate: str | None,
    check_mode: bool,
    planned: Mapping[str, str],
    routes: str | None = None,
    node: str | None = None,
) -> Json:
    """Write the configuration, and have a running gateway load it.

    `rules` has each key's, without its hash. Only --check shows the `planned` replicas. With several gateways,
    `node` is this node's control address.
    """
    with contextlib.nullcontext() if check_mode else routing.locked():
        places, present, keys = routing.PLACES, routing.all_addresses(), _own_keys(rules, check_mode)
        settings = _with_hashes(_settings(port, certificate, node), keys)
        replicas = dict(planned) if check_mode and planned else present
        config = haproxy_config.with_keys(haproxy_config.with_secrets(template, settings, places), keys)
        config = haproxy_config.with_replicas(config, replicas)
        running, diff = Master(places.master).running(), _diff(settings, config, certificate, routes)
        if replicas != present:
            record = places.replicas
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
        return {"changed": router_unit.renew(check_mode) or changed, "diff": diff}


def routes_with_keys(routes: Json, rules: Mapping[str, Mapping[str, Any]]) -> Json:
    """Return the router's routes with the models and the limits of these keys."""
    every = [route["name"] for route in routes["models"]]
    return routes | {
        "keys": {name: rule["models"] or every for name, rule in rules.items()},
        "limits": {name: rule.get("limits", {}) for name, rule in rules.items() if rule["access"] != "metrics"},
    }


def _files_with(keys: Mapping[str, KeyRule]) -> tuple[str, Json | None] | None:
    """Return the configuration and the routes for these keys, or None if the gateway's files have them already."""
    config, routes = read_text(routing.PLACES.config) or "", read_json(routing.PLACES.routes)
    changed = haproxy_config.with_keys(config, keys)
    allowed = routes and routes_with_keys(routes, keys)
    return None if MAIN_KEY not in keys or (changed, allowed) == (config, routes) else (changed, allowed)


def lacks(keys: Mapping[str, KeyRule]) -> bool:
    """Tell whether this node has a gateway whose keys are not these."""
    return bool(routing.settings() and _files_with(keys))


def take_keys(keys: Mapping[str, KeyRule]) -> None:
    """Make the gateway accept exactly these keys, and change nothing else about it."""
    with routing.locked():
        if (settings := routing.settings()) and (files := _files_with(keys)):
            config, routes = files
            routing.write_config(haproxy_config.with_replicas(config, routing.all_addresses()))
            if routes:
                write_json(routing.PLACES.routes, routes)
            write_json(routing.PLACES.etc / "settings.json", _with_hashes(settings, keys), 0o600)
            routing.load()
