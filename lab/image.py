"""The root file system that all nodes share, built once."""

from __future__ import annotations

import hashlib
import json
import platform
import shlex
import shutil
from pathlib import Path

from lab.host import CACHE, LabError, locked, run, say

SUITE = "trixie"
PACKAGES = (
    "avahi-daemon",
    "build-essential",
    "ca-certificates",
    "curl",
    "dbus",
    "dnsmasq-base",
    "ethtool",
    "git",
    "haproxy",
    "iperf3",
    "iproute2",
    "iputils-ping",
    "kmod",
    "libnss-mdns",
    "libnuma1",
    "netbase",
    "netplan.io",
    "network-manager",
    "nftables",
    "openssh-server",
    "procps",
    "python3",
    "python3-aiohttp",
    "python3-dev",
    "python3-h11",  # for the router of 0.1.0
    "python3-venv",
    "rsync",
    "sudo",
    "systemd",
    "systemd-sysv",
    "udev",
    "xz-utils",
)
LOGIN = "owner"
_SETUP = (
    f"useradd --create-home --uid 1000 --shell /bin/bash --groups sudo --password '*' {LOGIN}",
    "systemctl disable haproxy iperf3 nftables",
    "systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer"
    " console-getty.service systemd-networkd-wait-online.service",
    "rm -f /etc/ssh/ssh_host_*",
)


def _host_mirror() -> list[str]:
    """The host's Debian mirror. A host that has none, such as Ubuntu, leaves the choice to mmdebstrap."""
    for line in run("apt-get", "indextargets", "--format", "$(ORIGIN)|$(LABEL)|$(REPO_URI)").splitlines():
        origin, label, uri = line.split("|", 2)
        if origin == label == "Debian" and uri.startswith(("http://", "https://")):
            return [uri.rstrip("/")]
    return []


def _host_apt_options() -> list[str]:
    """The settings that the host needs to reach its mirror: proxies, certificates and date checks."""
    wanted = ("acquire::http::", "acquire::https::", "acquire::check-")
    return [line for line in run("apt-config", "dump").splitlines() if line.lower().startswith(wanted)]


def upstream(image: Path) -> str:
    """Return the address of the mirror that the image was built from."""
    return (image.parent / "mirror").read_text()


def _first_source(root: Path) -> str:
    for path in (root / "etc/apt/sources.list", *sorted(root.glob("etc/apt/sources.list.d/*"))):
        for word in path.read_text().split() if path.exists() else ():
            if word.startswith(("http://", "https://")):
                return word.rstrip("/")
    raise LabError("the node image names no Debian mirror")


def bootstrap(root: Path, *options: str, suite: str = SUITE) -> None:
    """Fill `root` with Debian packages from the host's mirror. The options are mmdebstrap's."""
    apt = (f"--aptopt={option}" for option in _host_apt_options())
    # A mount namespace of its own, so that a killed build leaves nothing mounted in the cache.
    run("unshare", "--mount", "mmdebstrap", "--mode=root", *options, *apt, suite, root, *_host_mirror())


def ensure() -> Path:
    """Return the image's root, building it first if these inputs were never built."""
    inputs = json.dumps([SUITE, PACKAGES, _SETUP, platform.machine()])
    folder = CACHE / "images" / hashlib.sha256(inputs.encode()).hexdigest()[:16]
    root, receipt = folder / "root", folder / "mirror"
    with locked(folder.with_suffix(".lock")):
        if receipt.exists():
            return root
        say("building the node image, once (a few minutes)")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        bootstrap(
            root,
            "--variant=apt",
            f"--include={','.join(PACKAGES)}",
            "--dpkgopt=force-unsafe-io",
            *(f'--customize-hook=chroot "$1" sh -c {shlex.quote(command)}' for command in _SETUP),
        )
        mirror = _first_source(root)
        # The host's proxy settings may hold passwords, and nodes use the lab's mirror anyway.
        for pattern in ("apt.conf.d/99mmdebstrap", "sources.list", "sources.list.d/*"):
            for path in (root / "etc/apt").glob(pattern):
                path.unlink()
        receipt.write_text(mirror)
    return root
