"""Take the decisions that this node has missed from its peers, and give its gateway the cluster's present keys.

A node only ever asks. It does so all the time, and once more before its gateway starts.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from ..base import remembered, run_lock, systemd
from ..base.errors import NodeError
from ..base.store import read_json, read_text, write_bytes
from ..gateway import gateway_setup
from ..schema import decisions, paths
from ..schema.decisions import Decisions
from ..schema.json_values import Json, digest
from ..schema.metrics_records import Settings
from ..schema.shapes import misfit, shape_of
from ..watchdog import channel, member, takeover

_ASK_SECONDS, _ROUND_SECONDS, _BOOT_SECONDS = 2, 2, 30
_HAS_WAITED = paths.RUN / "caught-up"
_JOB = "gb10-job-keys"


def answer(request: Json) -> Json:
    """Return this node's decisions, unless the peer that asks has the same."""
    own = remembered.read()
    return {} if request["has"] == digest(own) else {"decisions": own}


def _ask(settings: Settings, nodes: Collection[str], own: Decisions) -> tuple[Decisions, set[str]]:
    """Return `own` with what these nodes know, and the nodes that were silent."""

    def ask(node: str) -> Json | None:
        request = {"do": "decisions", "has": digest(own)}
        try:
            return channel.ask((settings["nodes"][node], settings["port"]), member.key(), request, _ASK_SECONDS)
        except (channel.Rejected, NodeError):  # it is up, and has nothing to say to this node
            return {}
        except OSError:
            return None

    with ThreadPoolExecutor(len(nodes) or 1) as pool:
        answers = dict(zip(nodes, pool.map(ask, nodes), strict=True))
    given = [each["decisions"] for each in answers.values() if each and "decisions" in each]
    sound = [
        each for each in given if not misfit(each, shape_of(Decisions)) and own["cluster"] in ("", each["cluster"])
    ]
    return decisions.merged([own, *sound]), {node for node, each in answers.items() if each is None}


def _peers(settings: Settings) -> set[str]:
    return settings["nodes"].keys() - {settings["node"]}


def follow(settings: Settings) -> None:
    """Keep this node's decisions and its gateway's keys up to date. A run that is at work does that itself."""
    said = ""
    while True:
        try:
            known, silent = _ask(settings, _peers(settings), remembered.read())
            if not takeover.run_is_alive():
                remembered.learn(known)
                if gateway_setup.lacks(decisions.accepted_keys(known)) and not systemd.is_alive(_JOB):
                    systemd.spawn(_JOB, [paths.RUNTIME, "catch-up"])  # this unit may not write to /etc
            if read_text(paths.SILENT_PEERS) != (text := "".join(f"gb10-silent {name}\n" for name in sorted(silent))):
                write_bytes(paths.SILENT_PEERS, text.encode())
            said = ""
        except (NodeError, OSError) as error:
            if said != (said := str(error)):
                print(f"<3>Cannot take the peers' decisions: {error}", flush=True)
        time.sleep(_ROUND_SECONDS)


def _await_peers(settings: Settings, known: Decisions) -> Decisions:
    """Ask until every peer that is not lent has answered, or the time is up."""
    deadline, silent = time.monotonic() + _BOOT_SECONDS, _peers(settings)
    while silent and time.monotonic() < deadline:
        known, silent = _ask(settings, silent, known)
        silent -= decisions.under(known, decisions.LENT).keys()
        time.sleep(0.2 * bool(silent))
    if silent:
        print(f"<4>{', '.join(sorted(silent))} did not answer, and may know of newer keys.", flush=True)
    return known


def run() -> None:
    """Give the gateway the cluster's keys. The first time after a boot, wait for the peers, unless a run is here."""
    known, settings = remembered.read(), cast(Settings | None, read_json(paths.METRICS_SETTINGS))
    if settings and not _HAS_WAITED.exists() and not run_lock.holder():
        known = _await_peers(settings, known)
        with contextlib.suppress(OSError):  # a full disk must not keep a gateway with the right keys from starting
            remembered.learn(known)
    if gateway_setup.lacks(keys := decisions.accepted_keys(known)):
        gateway_setup.take_keys(keys)
        print("The gateway has taken the keys that changed without this node.", flush=True)
    _HAS_WAITED.parent.mkdir(0o755, exist_ok=True)
    _HAS_WAITED.touch()
