"""Mount a folder of the host on a running node. Nodes that have the same one stand for the clients of a file server."""

import ctypes
import os
import sys

_OPEN_TREE, _MOVE_MOUNT = 428, 429  # the same on every architecture; the C library has them only from 2.36 on
_HERE, _CLONE, _FROM_DESCRIPTOR = -100, 1, 4


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(folder: str, pid: int, mount_point: str) -> None:
    """Bind a folder into a process's mount namespace. The caller ends up in there too, so this is a program."""
    libc = ctypes.CDLL(None, use_errno=True)
    tree = _checked(libc.syscall(_OPEN_TREE, _HERE, os.fsencode(folder), _CLONE))
    _checked(libc.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), 0))
    os.makedirs(mount_point, exist_ok=True)
    _checked(libc.syscall(_MOVE_MOUNT, tree, b"", _HERE, os.fsencode(mount_point), _FROM_DESCRIPTOR))


if __name__ == "__main__":
    mount(sys.argv[1], int(sys.argv[2]), sys.argv[3])
