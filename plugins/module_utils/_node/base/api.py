"""Send simple requests to a vLLM server, and read its metrics."""

import http.client
import re
import socket
from contextlib import closing


def is_local(address: str) -> bool:
    """Tell whether an IP address belongs to this node."""
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def accepts(endpoint: str) -> bool:
    """Tell whether `host:port` accepts a TCP connection."""
    host, _, port = endpoint.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=2).close()
    except OSError:
        return False
    return True


def call(url: str, timeout: float = 5) -> tuple[int, str]:
    """GET an http:// URL, and return the status and the text. The status is 0 if there was no answer."""
    host, _, path = url.removeprefix("http://").partition("/")
    try:
        with closing(http.client.HTTPConnection(host, timeout=timeout)) as connection:
            connection.request("GET", f"/{path}")
            answer = connection.getresponse()
            return answer.status, answer.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        return 0, str(error)


def metrics(base: str, timeout: float = 5) -> dict[str, float]:
    """Return vLLM's metrics without their prefix, each summed over its labels. Empty if vLLM does not answer."""
    totals: dict[str, float] = {}
    for name, value in re.findall(
        r"^vllm:(\w+)(?:\{.*\})? ([\d.e+-]+)$", call(f"{base}/metrics", timeout=timeout)[1], re.M
    ):
        totals[name] = totals.get(name, 0) + float(value)
    return totals
