"""One rank in another process: load the model, report to the engine and echo its steps.

Ray starts it as `python -m vllm.rank HOST PORT RANK MODEL`.
"""

import json
import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from . import __version__, compiler, faults, model
from .log import log

CONNECT_SECONDS = 600.0


def run(engine: tuple[str, int], rank: int, folder: Path, shape: str | None = None) -> int:
    """Work until the engine goes away. `shape` is the parallel layout that this rank was started with."""
    with _connect(engine) as connection, connection.makefile("rb") as steps:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        failure = None
        try:
            model.load(folder)
            compiler.compile_for(faults.compile_seconds() if rank else 0)
        except Exception:
            failure = traceback.format_exc()
            print(failure, file=sys.stderr, flush=True)
        hello = {"rank": rank, "version": __version__, "shape": shape, "failure": failure}
        with suppress(OSError):
            connection.sendall(json.dumps(hello).encode() + b"\n")
            if not failure:
                for number, step in enumerate(steps):
                    compiler.compile_for(faults.compile_seconds() if rank and not number else 0)
                    compiler.obey()
                    connection.sendall(step)
    log(f"Rank {rank} is shutting down.", "ERROR" if failure else "INFO")
    return 1


def _connect(engine: tuple[str, int]) -> socket.socket:
    """Connect from VLLM_HOST_IP, so that the traffic depends on that address and its link."""
    source = (os.environ.get("VLLM_HOST_IP", ""), 0)
    with socket.socket() as probe:
        probe.bind(source)
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            connection = socket.create_connection(engine, timeout=2, source_address=source)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            connection.settimeout(None)
            return connection


def _die_with_raylet() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_die_with_raylet, daemon=True).start()
    sys.exit(run((sys.argv[1], int(sys.argv[2])), int(sys.argv[3]), Path(sys.argv[4])))
