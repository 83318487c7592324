"""On a node: a Python that root feeds through a pipe, as Ansible does, hands its program to warm_python.py."""

from __future__ import annotations

import os
import sys


def _hand_over() -> None:
    import _socket
    import marshal

    server = _socket.socket(_socket.AF_UNIX)
    if server.connect_ex("/dev/shm/lab-python/socket"):
        return
    with open(0, "rb", closefd=False) as stream:
        source = stream.read()
    request, umask = os.memfd_create("request"), os.umask(0)
    os.umask(umask)
    os.write(request, marshal.dumps((source, dict(os.environ), os.getcwd(), umask)))
    descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in (request, 0, 1, 2))
    server.sendmsg([b"?"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    answer = server.recv(1)
    if answer != b"-":
        os._exit(answer[0] if answer else 137)
    # Declined: this Python reads the program itself after all.
    program = os.memfd_create("program")
    os.write(program, source)
    os.lseek(program, 0, os.SEEK_SET)
    os.dup2(program, 0)


if sys.argv == [""] and os.geteuid() == 0 and not os.isatty(0):
    _hand_over()
