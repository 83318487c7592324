"""Call the nodes from a command. Arguments and results hold secrets, so they pass through a socket, and no file."""

import contextlib
import tempfile
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection, Listener
from typing import Any

from . import runner
from .errors import Failure
from .options import Target

Json = dict[str, Any]


def call(target: Target, name: str, arguments: Mapping[str, Json]) -> tuple[dict[str, Json], dict[str, str]]:
    """Call a function on each node of `arguments`. Return the answers, and why each other node gave none."""
    results: dict[str, Json] = {}

    def talk(node: Connection) -> None:
        with node, contextlib.suppress(EOFError, OSError):
            host = node.recv()
            node.send((name, arguments[host]) if host in arguments else None)
            results[host] = node.recv()
            node.send(None)

    def serve(listener: Listener) -> None:
        with contextlib.suppress(OSError):  # the listener is closed
            while True:
                threading.Thread(target=talk, args=[listener.accept()], daemon=True).start()

    with tempfile.TemporaryDirectory(prefix="gb10-") as folder, Listener(f"{folder}/s", "AF_UNIX", 32) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        runner.play("_relay", target.setting(_gb10_socket=listener.address), lambda _: None)
    failed = {
        host: " ".join(runner.printable(result.get("msg") or "It gave no answer.").split())
        for host in arguments
        if (result := results.get(host, {"failed": True})).get("failed") or result.get("unreachable")
    }
    return {host: results[host] for host in arguments if host not in failed}, failed


def failure(consequence: str, silent: Mapping[str, str]) -> Failure:
    return Failure("\n".join([consequence, *(f"{name}: {why}" for name, why in silent.items())]))
