"""What every node runs: join the head, send heartbeats and start the processes it asks for."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from .wire import HEARTBEAT_SECONDS, Channel, connect

JOIN_SECONDS = 30.0
LINGER_SECONDS = 5.0


def join(head: str, address: str, gpus: float) -> Channel:
    """Register with the head, waiting a while for it to come up."""
    node = {"NodeManagerAddress": address, "NodeManagerHostname": socket.gethostname(), "Resources": {"GPU": gpus}}
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        try:
            return connect(head, op="join", node=node)[0]
        except ConnectionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def serve(channel: Channel) -> None:
    """Work for the head, and return some seconds after losing it. A node never joins twice."""
    threading.Thread(target=_beat, args=(channel,), daemon=True).start()
    children: list[subprocess.Popen[bytes]] = []
    with suppress(OSError):
        while True:
            message = channel.receive()
            children = [child for child in children if child.poll() is None]
            if message.get("op") == "spawn":
                # The node's own variables win over the driver's. The pipe tells a child when this process is gone.
                environment = {**message["environment"], **os.environ}
                command = [sys.executable, *message["arguments"]]
                children.append(subprocess.Popen(command, env=environment, stdin=subprocess.PIPE))
    time.sleep(LINGER_SECONDS)


def _beat(channel: Channel) -> None:
    with suppress(OSError):
        while True:
            channel.send()
            time.sleep(HEARTBEAT_SECONDS)
