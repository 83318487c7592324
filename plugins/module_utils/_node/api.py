"""Ask a vLLM server something."""

from __future__ import annotations

import http.client
import json
import re
import socket
import urllib.error
import urllib.request

from .store import Json

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_local(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def accepts(endpoint: str) -> bool:
    host, _, port = endpoint.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=2).close()
    except OSError:
        return False
    return True


def call(url: str, key: str = "", body: Json | None = None, timeout: float = 5) -> tuple[int, str]:
    """The status and text of the answer; status 0 when there was none."""
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
    try:
        with _DIRECT.open(request, timeout=timeout) as answer:
            return answer.status, answer.read().decode(errors="replace")
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        return 0, str(error)


def generate(base: str, key: str, model: str, timeout: float) -> tuple[int, str]:
    """Make the model compute something. A pooling model has no completions, so it is asked for its output."""
    body = {"model": model, "prompt": "Hello", "max_tokens": 2, "temperature": 0}
    status, text = call(f"{base}/v1/completions", key, body, timeout)
    if status == 404:
        pooled = call(f"{base}/pooling", key, {"model": model, "input": "Hello"}, timeout)
        return pooled if pooled[0] != 404 else (status, text)
    try:
        if status == 200 and not (json.loads(text).get("usage") or {}).get("completion_tokens"):
            return 502, f"an answer without a token: {text[:200]}"
    except (ValueError, AttributeError):
        return 502, f"an answer that is not in OpenAI's format: {text[:200]}"
    return status, text


def metrics(base: str, timeout: float = 5) -> dict[str, float]:
    """vLLM's gauges and counters without their prefix, each summed over its labels. Empty if it does not answer."""
    totals: dict[str, float] = {}
    for name, value in re.findall(
        r"^vllm:(\w+)(?:\{.*\})? ([\d.e+-]+)$", call(f"{base}/metrics", timeout=timeout)[1], re.M
    ):
        totals[name] = totals.get(name, 0) + float(value)
    return totals
