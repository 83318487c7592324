"""What a node's disk holds on top of the shared image when it is unboxed."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path

from lab import shortcuts
from lab.host import run
from lab.image import LOGIN, SUITE
from lab.layout import LAN, MANAGEMENT, MIRROR_URL, Layout, address, node_name, node_number

_STANDINS = Path(__file__).parent / "standins"
_LOGIN_ID = 1000
_HOST_KEY = "etc/ssh/ssh_host_ed25519_key"
_PROFILE_UUID = "0c1d7e52-3b6a-4f10-8a57-6e2d9b4c1a70"


def _management_profile() -> tuple[str, str]:
    """Return the path and text of the DHCP profile that a Spark's first boot saves."""
    return (
        f"etc/netplan/90-NM-{_PROFILE_UUID}.yaml",
        f"""\
network:
  version: 2
  ethernets:
    NM-{_PROFILE_UUID}:
      renderer: NetworkManager
      match:
        name: "{MANAGEMENT}"
      dhcp4: true
      networkmanager:
        uuid: "{_PROFILE_UUID}"
        name: "LAN"
        passthrough:
          ethernet._: ""
""",
    )


def _release(node: str) -> str:
    return f"""\
DGX_NAME="DGX Spark"
DGX_PRETTY_NAME="NVIDIA DGX Spark"
DGX_SWBUILD_VERSION="7.2.3"
DGX_PLATFORM="DGX Server for KVM"
DGX_SERIAL_NUMBER="LAB{node_number(node):010}"

DGX_OTA_VERSION="7.3.1"

DGX_OTA_VERSION="7.4.0"
"""


def _files(node: str) -> dict[str, tuple[int, str]]:
    """Each file's mode and text."""
    hosts = f"127.0.0.1 localhost\n127.0.1.1 {node}\n::1 localhost ip6-localhost\n"
    if node == LAN:
        hosts += "".join(f"{address(name)} {name}\n" for name in map(node_name, range(1, 17)))
    profile, profile_text = _management_profile()
    files = {
        "etc/hostname": (0o644, f"{node}\n"),
        "etc/hosts": (0o644, hosts),
        "etc/machine-id": (0o444, f"{uuid.uuid4().hex}\n"),
        "etc/resolv.conf": (0o644, ""),
        "etc/default/locale": (0o644, "LANG=C.UTF-8\n"),
        "usr/lib/netplan/00-network-manager-all.yaml": (0o600, "network:\n  version: 2\n  renderer: NetworkManager\n"),
        profile: (0o600, profile_text),
        "etc/NetworkManager/conf.d/lab.conf": (
            0o644,
            "[main]\ndns=none\n\n[device-lab]\nmatch-device=interface-name:en*\nmanaged=1\n",
        ),
        "etc/apt/sources.list": (0o644, f"deb {MIRROR_URL}/debian {SUITE} main\n"),
        "etc/apt/apt.conf.d/90lab": (0o644, 'Acquire::Languages "none";\nAcquire::Check-Date "false";\n'),
        "etc/ssh/sshd_config.d/lab.conf": (0o644, "HostKey /etc/ssh/ssh_host_ed25519_key\nPerSourcePenalties no\n"),
        "etc/sudoers.d/lab": (0o440, f"{LOGIN} ALL=(ALL:ALL) NOPASSWD: ALL\n"),
        "etc/systemd/journald.conf.d/lab.conf": (0o644, "[Journal]\nStorage=persistent\n"),
        # udev cannot run under a read-only /sys, and `netplan apply` dies if udevadm fails.
        "usr/bin/udevadm": (0o755, "#!/bin/sh\nexit 0\n"),
    }
    if node != LAN:
        files["etc/dgx-release"] = (0o644, _release(node))
        files["usr/bin/nvidia-smi"] = (0o755, (_STANDINS / "nvidia_smi.py").read_text())
    return files | shortcuts.node_files()


def make_key(path: Path) -> None:
    """Make an SSH key without a passphrase."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path)


def create(layout: Layout, node: str) -> None:
    """Write a new node's disk, and tell the lab's SSH client its host key."""
    folder = layout.node(node)
    disk = folder / "disk"
    for name in ("disk", "work", "root"):
        (folder / name).mkdir(parents=True)
    files = _files(node)
    files[f"home/{LOGIN}/.ssh/authorized_keys"] = (0o600, (layout.ssh / "key.pub").read_text())
    for name, (mode, text) in files.items():
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).write_text(text)
        (disk / name).chmod(mode)
    # DGX OS keeps /tmp on the disk.
    (disk / "etc/systemd/system").mkdir(exist_ok=True)
    (disk / "etc/systemd/system/tmp.mount").symlink_to("/dev/null")
    for parent, _, _ in os.walk(disk):
        Path(parent).chmod(0o755)
    home = disk / "home" / LOGIN
    for path in (home, *home.rglob("*")):
        shutil.chown(path, _LOGIN_ID, _LOGIN_ID)
    home.chmod(0o750)
    make_key(disk / _HOST_KEY)
    trust(layout, node, address(node))


def trust(layout: Layout, node: str, at: str) -> None:
    """Tell the lab's SSH client that this address has the node's host key."""
    known_hosts = layout.ssh / "known_hosts"
    others = [line for line in known_hosts.read_text().splitlines(True) if not line.startswith(f"{at} ")]
    host_key = (layout.node(node) / "disk" / f"{_HOST_KEY}.pub").read_text()
    known_hosts.write_text("".join([*others, f"{at} {host_key}"]))
