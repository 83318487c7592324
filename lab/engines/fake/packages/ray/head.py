"""The head's register of nodes."""

import socket
import threading
import uuid
from contextlib import closing, suppress

from .wire import Channel, Message, token


class Head:
    """Serves in background threads. Like Ray, it listens on every interface."""

    def __init__(self, port: int) -> None:
        self._token = token()
        self._listener = socket.create_server(("", port))
        self._nodes: list[Message] = []
        self._channels: dict[str, Channel] = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=(Channel(connection),), daemon=True).start()

    def _serve(self, channel: Channel) -> None:
        with closing(channel), suppress(OSError, ValueError, KeyError):
            message = channel.receive()
            if message.pop("token", None) != self._token:
                channel.send(denied=True)
            elif message["op"] == "join":
                self._keep(channel, message["node"])
            elif message["op"] == "spawn":
                self._channels[message["node"]].send(**message)
                channel.send()
            else:
                channel.send(nodes=self._nodes)

    def _keep(self, channel: Channel, node: Message) -> None:
        """List a node as alive for as long as its heartbeats arrive."""
        node.update(NodeID=uuid.uuid4().hex, Alive=True)
        channel.send()
        self._channels[node["NodeID"]] = channel
        self._nodes.append(node)
        try:
            while True:
                channel.receive()
                channel.send()
        finally:
            node["Alive"] = False
            del self._channels[node["NodeID"]]
