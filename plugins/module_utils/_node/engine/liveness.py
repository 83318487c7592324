"""Check, on a replica's lead, whether the replica is producing tokens right now."""

import contextlib
import secrets
import time
from pathlib import Path

from ..base import api
from ..base.measure import RequestError, Server
from ..network import roce
from ..schema.deployments import Outline
from ..schema.json_values import Json
from . import kinds

# With a full queue the first two metrics change. During one long prompt the other two do.
_PROGRESS = ("generation_tokens_total", "prompt_tokens_total", "iteration_tokens_total_count", "kv_cache_usage_perc")
_WORDS = 200


def _ask(engine: str, server: Server, seconds: float) -> Json:
    status, text = api.call(f"{engine}/health", timeout=seconds)
    if status != 200:
        return {"state": "down", "detail": f"/health says {status}" if status else text[:200], "listens": bool(status)}
    before, began = api.metrics(engine), time.monotonic()
    status, text = kinds.outcome(server, seconds)
    if status == 200:
        return {"state": "serving", "detail": f"a token came in {time.monotonic() - began:.1f} s"}
    after = api.metrics(engine)
    if status in (0, 429, 503) and any(
        after[name] != before[name] for name in _PROGRESS if name in {*before} & {*after}
    ):
        running, waiting = (int(after.get(f"num_requests_{kind}", 0)) for kind in ("running", "waiting"))
        return {"state": "busy", "detail": f"working on {running} requests, {waiting} waiting"}
    why = f"a request gets {status}: {text[:200]}" if status else f"no token and no progress in {seconds:.0f} s"
    return {"state": "stuck", "detail": why}


def take(document: Outline, key: str, seconds: float, infiniband: Path = roce.INFINIBAND) -> Json:
    """Ask for a token. Return the `state` (serving, busy, stuck or down), and in `roce` the bytes that crossed."""
    engine = document["engine"]
    server = Server(f"{engine}/v1", key, document["model"]["served_as"])
    kind = kinds.noted(server.model)
    before = roce.counters(infiniband) if len(document["nodes"]) > 1 else {}
    found = _ask(engine, server, seconds)
    if before and found["state"] == "serving":
        # A small message may use only one half of a port. The random start avoids a hit in the prefix cache.
        prompt = secrets.token_hex(8) + " and" * _WORDS
        with contextlib.suppress(RequestError):
            kinds.ask(server, kind or kinds.COMPLETION, seconds, prompt)
    works = found["state"] in ("serving", "busy")
    moved = roce.moved(before, roce.counters(infiniband)) if works else {}
    return {**found, "kind": kind and kind.name, "roce": moved}
