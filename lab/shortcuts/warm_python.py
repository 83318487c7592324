"""On a node: run each Ansible module in a fork of a Python that has already imported what the module needs.

The imports come from the modules' own payloads. One that differs from an earlier one starts this server afresh.
"""

from __future__ import annotations

import atexit
import base64
import fcntl
import gc
import importlib
import io
import marshal
import os
import re
import shutil
import signal
import socket
import sys
import traceback
import zipfile
from pathlib import Path
from typing import NoReturn

FOLDER = Path("/dev/shm/lab-python")
_LIBRARY = FOLDER / "library"
_DECLINED = b"-"
_ASK_THEIR_ANCESTORS = ("._observe", "._endpoint")  # for the address of the SSH connection


def _learn(module: str, payload: bytes) -> bool:
    """Import what a module imports. False if its files contradict those that are loaded."""
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(payload))) as archive:
        for name in archive.namelist():
            path, data = _LIBRARY / name, archive.read(name)
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            elif path.read_bytes() != data:
                return False
    importlib.invalidate_caches()
    importlib.import_module("ansible.module_utils._internal._ansiballz._loader")
    importlib.import_module(module)
    del sys.modules[module]  # it will run as __main__
    gc.freeze()
    return True


def _run(client: socket.socket, source: bytes, environment: dict[str, str], folder: str, umask: int) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # When the client dies, SIGIO ends this process too.
    fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(client, fcntl.F_SETFL, os.O_ASYNC)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.umask(umask)
    status = 0
    try:
        exec(compile(source, "<stdin>", "exec"), {"__name__": "__main__"})
    except SystemExit as end:
        status = int(bool(end.code))
    except BaseException:
        traceback.print_exc()
        status = 1
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        client.send(bytes([status]))
    finally:
        os._exit(0)


def _serve(client: socket.socket, descriptors: list[int], known: set[bytes]) -> None:
    request = marshal.loads(os.pread(descriptors[0], os.fstat(descriptors[0]).st_size, 0))
    call = dict(re.findall(rb"^(module_fqn|zip_data)='([^']+)'", request[0], re.MULTILINE))
    module, payload = call.get(b"module_fqn", b"").decode(), call.get(b"zip_data")
    if not payload or module.endswith(_ASK_THEIR_ANCESTORS):
        client.send(_DECLINED)
        return
    if payload not in known and not _learn(module, payload):
        client.send(_DECLINED)
        sys.exit()
    known.add(payload)
    if not os.fork():
        for number, descriptor in enumerate(descriptors[1:]):
            os.dup2(descriptor, number)
        for descriptor in descriptors:
            os.close(descriptor)
        _run(client, *request)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(0o700)
    _LIBRARY.mkdir()
    sys.path[0] = str(_LIBRARY)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    known: set[bytes] = set()
    with socket.create_server(str(FOLDER / "socket"), family=socket.AF_UNIX) as listener:
        # A module's background process would keep it open when this server ends, and take calls that nobody answers.
        os.register_at_fork(after_in_child=listener.close)
        while True:
            with listener.accept()[0] as client:
                descriptors = socket.recv_fds(client, 1, 4)[1]
                if descriptors:
                    _serve(client, descriptors, known)
                for descriptor in descriptors:
                    os.close(descriptor)


if __name__ == "__main__":
    main()
