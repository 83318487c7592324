"""Watch a start until the model has answered, or until a unit has died."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from . import api, credentials, history, measure, paths, proof, systemd
from .errors import NodeError
from .measure import RequestError
from .process import attempt, redact
from .store import Json, read_json
from .watchdog import ranks

_FIRST_TOKEN_SECONDS = 600  # a first request may compile kernels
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


def _recovering(watch: Json) -> bool:
    """Whether the watchdog has restarted a replica that this run found wedged. It is then waited for, not undone."""
    last = ranks.last_stop()
    return last["time"] > watch["since"] and not last["final"] and not history.attempt()


def _require_alive(watch: Json) -> None:
    if _recovering(watch):
        return
    for unit, state in systemd.show(list(watch["restarts"])).items():
        if state["ActiveState"] != "active" or int(state["NRestarts"]) > watch["restarts"][unit]:
            raise _failure(f"{unit} ended before it was ready.", unit, watch["since"])


def _prove(document: Json, demands: Json, timeout: float) -> Json:
    asked = proof.server(document)
    try:
        if document["known_answer"]:
            proof.known_answer(asked, **document["known_answer"], timeout=timeout)
        else:
            measure.fixed_length(asked, 2, timeout)
        old = history.speed(demands["compare_with"])
        return {"speed": proof.warm_speed(asked, old, demands["margin"], timeout), "old_speed": old}
    except RequestError as error:
        if error.status != 404:
            raise
    return _generate(document, timeout)  # a pooling model has neither an answer nor tokens per second


def _generate(document: Json, timeout: float) -> Json:
    asked = proof.server(document)
    status, text = api.generate(document["engine"], asked.key, asked.model, timeout)
    if status != 200:
        raise RequestError(status, text)
    return {}


def _ready(document: Json, units: Sequence[str], watch: Json, demands: Json | None, timeout: float) -> Json | None:
    if "vllm-serve" not in units:
        return {} if document["ray_head"] is None or api.accepts(document["ray_head"]) else None
    if api.call(f"{document['engine']}/health")[0] != 200:
        return None
    if not document["leads"]:
        return {}
    try:
        return _prove(document, demands, timeout) if demands else _generate(document, timeout)
    except RequestError as error:
        if _recovering(watch):
            return None
        _require_alive(watch)
        raise _failure(
            f"vLLM says that it is healthy, but a request fails: {error}.", "vllm-serve", watch["since"]
        ) from None


def _cut_off(document: Json) -> Json:
    """Clients are served, so this is no reason to undo a change."""
    return {
        "finished": True,
        "warning": f"The model answered on {document['nodes'][0]}, but this node cannot reach {document['engine']}. "
        "Look for a firewall between the nodes, which may also keep their watchdogs apart.",
    }


def wait(units: Sequence[str], watch: Json, demands: Json | None, seconds: float, ready: Sequence[str]) -> Json:
    """Watch for up to `seconds`. A node without the API watches its own units until its replica is healthy.

    With `demands`, the model also has to pass the proof. `ready` names the nodes that were through before this call.
    """
    document = read_json(paths.DEPLOYMENT) or {}
    if not watch["restarts"]:
        return {"finished": True}
    unit, until = list(watch["restarts"])[-1], time.monotonic() + seconds
    timeout = document["start_timeout"]
    while True:
        _require_alive(watch)
        seconds_left = watch["since"] + timeout - time.time()
        if seconds_left < 0:
            raise _failure(f"No answer from the model within {timeout} s (spark_start_timeout).", unit, watch["since"])
        found = _ready(document, units, watch, demands, min(max(seconds_left, 5), _FIRST_TOKEN_SECONDS))
        if found is not None:
            return {"finished": True, **found}
        if time.monotonic() > until:
            if "vllm-serve" in units and not document["leads"] and document["nodes"][0] in ready:
                return _cut_off(document)
            latest = _log(unit, watch["since"], 5)[-1:]
            latest = [line for line in latest if document["leads"] or line.startswith("Waiting for")]
            return {"finished": False, "progress": latest[-1][:160] if latest else ""}
        time.sleep(0.25)
