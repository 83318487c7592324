"""The mirror's process. It listens inside the lab's namespace and otherwise stays in the host's."""

from __future__ import annotations

import ctypes
import json
import os
import re
import socket
import sys
import urllib.request
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.host import CACHE, run
from lab.layout import GATEWAY, MIRROR_PORT, Layout
from lab.mirror import registry
from lab.mirror.apt import Apt
from lab.mirror.control import Mirror
from lab.mirror.digests import Digests
from lab.mirror.hub import Hub
from lab.mirror.index import Index
from lab.mirror.reply import NOT_FOUND, Reply
from lab.mirror.server import Router, Server

_CLONE_NEWNET = 0x40000000


def _listen(namespace: Path) -> socket.socket:
    """Move the calling thread into a namespace and listen there; the socket stays behind when the thread ends."""
    with namespace.open() as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(namespace))
    return socket.create_server((GATEWAY, MIRROR_PORT), backlog=256)


def _apt_proxies() -> dict[str, str]:
    configured = re.findall(r'^Acquire::(https?)::Proxy "(http.+)";$', run("apt-config", "dump"), re.I | re.M)
    return {**urllib.request.getproxies(), **dict(configured)}


def _router(mirror: Mirror) -> Router:
    content = json.loads(mirror.content_file.read_text())
    digests = Digests(CACHE / "digests")
    index = Index([*map(Path, content["wheel_dirs"]), mirror.wheels], digests)
    models = {model: Path(folder) for model, folder in content["models"].items()}
    hub = Hub(mirror.url, models, mirror.hub, digests)
    apt = Apt(content["debian"], CACHE / "apt", _apt_proxies())

    def file(name: str) -> Reply:
        if ".." not in Path(name).parts and not name.startswith("/") and (mirror.files / name).is_file():
            return Reply(mirror.files / name)
        return Reply(Path(content["files"][name])) if name in content["files"] else NOT_FOUND

    def route(path: str, query: Mapping[str, str], authorization: str) -> Reply:
        service, _, rest = path.lstrip("/").partition("/")
        match service:
            case "simple":
                return index.listing(rest.strip("/"))
            case "packages":
                return index.package(rest)
            case "files":
                return file(rest)
            case "debian":
                return apt.answer(rest)
            case "v2":
                return registry.answer(mirror.registry, rest, authorization)
        return hub.answer(path, query, authorization)

    return route


def serve(layout: Layout) -> None:
    """Serve until killed."""
    mirror = Mirror(layout)
    with ThreadPoolExecutor(1) as visitor:
        listener = visitor.submit(_listen, layout.namespace_path()).result()
    server = Server(listener, mirror, _router(mirror))
    mirror.log_file.touch()
    server.serve_forever()


if __name__ == "__main__":
    serve(Layout(sys.argv[1]))
