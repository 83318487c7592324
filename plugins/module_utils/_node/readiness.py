"""Watch a start until the model has answered, or until a unit has died."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from . import api, credentials, paths, systemd
from .errors import NodeError
from .launch import accepts
from .process import attempt, redact
from .store import Json, read_json

_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|^\(\w+ pid=\d+\) ")
_EXCEPTION = re.compile(r"\b[\w.]*(Error|Exception): |: error: ")


def _log(unit: str, since: float, lines: int = 2000) -> list[str]:
    secrets = credentials.values()
    cleaned = (_NOISE.sub("", redact(line, secrets)).rstrip()[:300] for line in systemd.journal(unit, since, lines))
    return [line for line in cleaned if line]


def _failure(headline: str, unit: str, since: float) -> NodeError:
    attempt(["journalctl", "--sync"])
    lines = _log(unit, since)
    first = next((f"\nThe first error: {line}" for line in lines if _EXCEPTION.search(line)), "")
    return NodeError(f"{headline}{first}\n`journalctl -u {unit}` ends:\n" + "\n".join(lines[-20:]))


def _require_alive(watch: Json) -> None:
    for unit, state in systemd.show(list(watch["restarts"])).items():
        if state["ActiveState"] != "active" or int(state["NRestarts"]) > watch["restarts"][unit]:
            raise _failure(f"{unit} ended before it was ready.", unit, watch["since"])


def _is_ready(deployment: Json, units: Sequence[str], watch: Json, seconds_left: float) -> bool:
    if "vllm-serve" not in units:
        return deployment["ray_head"] is None or accepts(deployment["ray_head"])
    if api.call(f"{deployment['engine']}/health")[0] != 200:
        return False
    if not deployment["leads"]:
        return True
    key, model = credentials.read()["api_key"], deployment["model"]["served_as"]
    status, text = api.generate(deployment["engine"], key, model, timeout=max(seconds_left, 1))
    if status not in (0, 200, 503):
        _require_alive(watch)
        raise _failure(f"vLLM is up, and answers a request with {status}: {text[:300]}", "vllm-serve", watch["since"])
    return status == 200


def wait(units: Sequence[str], watch: Json, timeout: float, seconds: float) -> Json:
    """Watch for up to `seconds`. A node without the API watches its own units until its replica is healthy."""
    deployment = read_json(paths.DEPLOYMENT) or {}
    if not watch["restarts"]:
        return {"finished": True}
    unit, until = list(watch["restarts"])[-1], time.monotonic() + seconds
    while True:
        _require_alive(watch)
        seconds_left = watch["since"] + timeout - time.time()
        if seconds_left < 0:
            raise _failure(f"No answer from the model within {timeout} s (spark_start_timeout).", unit, watch["since"])
        if _is_ready(deployment, units, watch, seconds_left):
            return {"finished": True}
        if time.monotonic() > until:
            latest = _log(unit, watch["since"], 5) if deployment["leads"] else []
            return {"finished": False, "progress": latest[-1][:160] if latest else ""}
        time.sleep(0.25 if time.time() - watch["since"] < 20 else 1)
