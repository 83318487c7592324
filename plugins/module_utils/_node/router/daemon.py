"""The program of the unit gb10-router: a main process that only keeps the socket, and a worker that serves it.

A worker that dies is replaced at once. When the main process ends, as in a restart, systemd leaves the worker alone. It
takes requests until the next router has had time to start, and then finishes those that it has. systemd keeps the
socket through a restart or a crash, so no connection is refused.
"""

import asyncio
import gc
import os
import signal
import socket
import time

from ..base.store import write_json
from ..gateway import router_unit
from ..schema import paths
from .server import Router

_OVERLAP_SECONDS = 1
_FIRST_PASSED = 3  # of the descriptors that systemd passes to a service


async def _work(listener: socket.socket, lifeline: int) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def end_soon() -> None:
        loop.remove_reader(lifeline)
        loop.call_later(_OVERLAP_SECONDS, ended.set)

    loop.add_reader(lifeline, end_soon)
    loop.add_signal_handler(signal.SIGTERM, end_soon)
    await Router(paths.OWN_USAGE.parent, ended).serve(listener)


def _listener() -> socket.socket:
    """Return the socket that systemd has kept from the last start, or else a new one."""
    if os.environ.get("LISTEN_FDS"):
        return socket.socket(fileno=_FIRST_PASSED)
    router_unit.SOCKET.unlink(missing_ok=True)
    return socket.create_server(str(router_unit.SOCKET), family=socket.AF_UNIX, backlog=4096)


def run() -> int:
    listener = _listener()
    write_json(router_unit.STARTED, {"fingerprint": router_unit.fingerprint()})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.connect(os.environ["NOTIFY_SOCKET"])
        socket.send_fds(systemd, [b"FDSTORE=1\nFDPOLL=0"], [listener.fileno()])
        systemd.send(b"READY=1")
    lifeline, kept_open = os.pipe()
    while worker := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        print(f"<3>The router's worker has ended with the status {status}, and is started again.", flush=True)
        time.sleep(0.1)
    os.close(kept_open)
    gc.freeze()
    asyncio.run(_work(listener, lifeline))
    return 0
