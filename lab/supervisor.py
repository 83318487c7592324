"""A node's power supply: boots it, and boots it again whenever it asks for a reboot."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from lab import network, processes, shortcuts
from lab.host import SEARCH_PATH, tool
from lab.layout import Layout

_REBOOT = 133
_ENVIRONMENT = {
    "PATH": SEARCH_PATH,
    "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network",  # only /proc/sys/net, which belongs to the node's own namespace
    "SYSTEMD_NSPAWN_LOCK": "0",
    "SYSTEMD_NSPAWN_TMPFS_TMP": "0",
    "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1",
}
# In a mount namespace of its own, so the overlay goes away with the node however that ends.
_MOUNT = 'mount -t overlay overlay -o "lowerdir=$0,upperdir=disk,workdir=work" root && exec "$@"'


def _boot_command(layout: Layout, node: str, image: Path, cuda: Path) -> list[str]:
    return [
        # systemd-nspawn mounts /sys before it joins the namespace, and /sys/class/net would list the host's links.
        *(tool("nsenter"), f"--net={layout.namespace_path(node)}"),
        *("unshare", "--mount", "sh", "-c", _MOUNT, str(image)),
        "systemd-nspawn",
        "--boot",
        "--register=no",
        "--keep-unit",
        "--console=read-only",
        "--link-journal=no",
        "--resolv-conf=off",
        "--timezone=off",
        "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
        "--system-call-filter=add_key keyctl bpf",  # Docker inside a node needs these.
        f"--directory={layout.node(node) / 'root'}",
        f"--machine={layout.namespace(node)}",
        f"--hostname={node}",
        f"--network-namespace-path={layout.namespace_path(node)}",
        f"--bind-ro={cuda}:/usr/local/cuda",
        f"--bind={layout.node(node) / 'docker'}:/var/lib/docker",  # its overlays cannot lie on the node's
        f"--bind={shortcuts.shared_bytecode(image)}:/var/lab-bytecode",
    ]


def supervise(layout: Layout, node: str, image: Path, cuda: Path) -> None:
    """Keep a node running until it powers off."""
    cgroup = layout.cgroup(node, "machine")
    (layout.node(node) / "docker").mkdir(exist_ok=True)
    status = _REBOOT
    while status == _REBOOT:
        network.reset(layout, node, image, powered=True)
        command = processes.within(cgroup, _boot_command(layout, node, image, cuda))
        status = subprocess.run(command, cwd=layout.node(node), env=_ENVIRONMENT, check=False).returncode
        processes.destroy(cgroup)
    network.reset(layout, node, image, powered=False)


if __name__ == "__main__":
    supervise(Layout(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
