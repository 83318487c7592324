"""Network files as owners and their tools leave them on port 0. Each function gives {path: text} for one host."""

from __future__ import annotations

FIRST, SECOND = "enp1s0f0np0", "enP2p1s0f0np0"
WIFI_PASSWORD = "0012345670"  # a number to a careless YAML reader
_UUID = "5f0c1a52-7d0e-4b6a-9c53-0d6f3e1b7a1"
_START = "network:\n  version: 2\n  ethernets:\n"


def guide_static(host: int) -> dict[str, str]:
    """NVIDIA's guide, with manual addresses."""
    entries = (
        f"    {name}:\n      addresses:\n        - 192.168.{100 + half}.{host}/24\n      dhcp4: no\n"
        for half, name in enumerate((FIRST, SECOND))
    )
    return {"/etc/netplan/40-cx7.yaml": _START + "".join(entries)}


def guide_link_local() -> dict[str, str]:
    """NVIDIA's guide, with automatic addresses on one half of each port."""
    entries = (f"    {name}:\n      link-local: [ ipv4 ]\n" for name in (FIRST, "enp1s0f1np1"))
    return {"/etc/netplan/40-cx7.yaml": _START + "".join(entries)}


def nvidia_sync(host: int) -> dict[str, str]:
    entries = (
        f"    {name}:\n      dhcp4: false\n      addresses: [10.100.{176 + half}.{host}/24]\n"
        for half, name in enumerate((FIRST, SECOND))
    )
    return {"/etc/netplan/99-nvidia-sync-cluster.yaml": _START + "".join(entries) + "  renderer: NetworkManager\n"}


def vllm_docker(host: int) -> dict[str, str]:
    entries = (
        f"    {name}:\n      link-local: []\n      mtu: 9000\n      addresses: [10.20.{half}.{host}/24]\n"
        for half, name in enumerate((FIRST, SECOND))
    )
    return {"/etc/netplan/98-spark-vllm-docker.yaml": _START + "".join(entries)}


def one_half_and_wifi(host: int) -> dict[str, str]:
    text = f"""\
# by hand
{_START}    {FIRST}:
      addresses: [192.168.100.{host}/24]
  wifis:
    wlP9s9:
      dhcp4: true
      access-points:
        home:
          password: {WIFI_PASSWORD}
"""
    return {"/etc/netplan/01-qsfp.yaml": text}


def desktop(host: int) -> dict[str, str]:
    """What Ubuntu's NetworkManager saves after an edit in the settings window."""
    text = f"""\
{_START}    NM-{_UUID}0:
      renderer: NetworkManager
      match:
        name: "{FIRST}"
      addresses:
      - "10.30.0.{host}/24"
      networkmanager:
        uuid: "{_UUID}0"
        name: "Wired connection 3"
        passthrough:
          connection.autoconnect-priority: "-999"
          ethernet._: ""
"""
    return {f"/etc/netplan/90-NM-{_UUID}0.yaml": text}


def factory() -> dict[str, str]:
    """An automatic profile that was saved untouched."""
    text = f"""\
{_START}    NM-{_UUID}1:
      renderer: NetworkManager
      match:
        name: "{SECOND}"
      dhcp4: true
      dhcp6: true
      networkmanager:
        uuid: "{_UUID}1"
        name: "Wired connection 4"
        passthrough:
          connection.autoconnect-priority: "-999"
          ethernet._: ""
"""
    return {f"/etc/netplan/90-NM-{_UUID}1.yaml": text}


def keyfile(host: int) -> dict[str, str]:
    text = f"""\
[connection]
id=cluster
uuid={_UUID}2
type=ethernet
interface-name={SECOND}
autoconnect-priority=10

[ipv4]
method=manual
address1=10.40.0.{host}/24
"""
    return {"/etc/NetworkManager/system-connections/cluster.nmconnection": text}


def bridge(host: int) -> dict[str, str]:
    text = f"""\
{_START}    fast:
      match: {{name: "enP2p1s0f0*"}}
  bridges:
    br7:
      interfaces: [fast]
      addresses: [10.50.0.{host}/24]
"""
    return {"/etc/netplan/60-bridge.yaml": text}
