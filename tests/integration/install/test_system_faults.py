"""Faults of apt and netplan."""

import pytest

from lab.owner import eventually
from lab.starts import Bare

HOLD_LOCK = "import fcntl, signal; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, 2); signal.pause()"
NETWORK = """
sha256sum /etc/netplan/* /run/NetworkManager/system-connections/netplan-*; ls /etc/systemd/system/*fabric* 2>&1
ip -4 -brief address; ip route | sed 's/metric.*//'; cat /sys/class/net/*/mtu /proc/sys/net/ipv4/conf/*/arp_ignore
"""
FABRIC_FILE = "/etc/netplan/70-gb10-fabric.yaml"
DONGLE = "echo 'network: {ethernets: {usb: {match: {driver: r8152}}}}' > /etc/netplan/50-dongle.yaml"
THEIR_HAPROXY = "defaults\n  mode tcp\nlisten theirs\n  bind :8000\n"

pytestmark = pytest.mark.starts_from(Bare())


def network(owner):
    return {node: owner.sh(node, NETWORK) for node in owner.lab.nodes}


def after_each_activation(owner, undo, script):
    """Run a script on every node whenever nmcli has brought up one of our profiles."""
    wrapper = f'#!/bin/sh\n/usr/bin/nmcli "$@" || exit\ncase "$*" in *"up id netplan-"*) {script};; esac\n'
    for node in owner.lab.nodes:
        owner.lab.exec(node, "install", "/dev/stdin", "/usr/local/bin/nmcli", stdin=wrapper)
        undo(owner.sh, node, "rm /usr/local/bin/nmcli")


def await_undo(owner):
    for node in owner.lab.nodes:
        eventually(lambda node=node: not owner.sh(node, "systemctl list-units --no-legend 'gb10-job-fabric*'"), 180)
        assert owner.sh(node, "systemctl is-active NetworkManager") == "active"
        assert "fabric-undo.json" not in owner.sh(node, "ls /var/lib/gb10")


def assert_undone(owner, before):
    await_undo(owner)
    eventually(lambda: network(owner) == before)
    for node, peer in (("spark1", "spark2"), ("spark2", "spark1")):
        assert owner.sh(peer, f"ssh-keyscan -t ed25519 {owner.lab.address(node)}")


def leave_unconfirmed(lab, owner, background, undo, seconds):
    """Kill the controller once each node has brought up its first half."""
    after_each_activation(owner, undo, "touch /run/half; until test -e /run/go-on; do sleep 0.2; done")
    for node in lab.nodes:
        owner.sh(node, "rm -f /run/half /run/go-on")
    run = background("-e", f'{{"spark_fabric_confirm_timeout": {seconds}}}')
    eventually(lambda: all("half" in owner.sh(node, "ls /run").split() for node in lab.nodes), 180)
    run.kill()
    for node in lab.nodes:
        owner.sh(node, "touch /run/go-on")


def a_held_dpkg_lock_is_named(lab, owner):
    owner.sh("spark2", "dpkg --remove python3-dev python3.13-dev")
    lab.exec("spark2", "systemd-run", "--unit=updater", "--service-type=exec", "python3", "-c", HOLD_LOCK)
    holder = owner.sh("spark2", "systemctl show --value -p MainPID updater")
    with owner.trying(spark_dpkg_lock_timeout=1):
        text = owner.play(fails=True).text
    assert f"Could not install python3.13-dev. python3 (process {holder}) holds /var/lib/dpkg/lock-frontend" in text
    assert "within 1 s (spark_dpkg_lock_timeout)" in text


def apt_waits_and_keeps_the_owners_settings_and_a_file_broken_meanwhile_is_refused(lab, owner, background, undo):
    lab.exec("spark1", "sh", "-c", "cat > /etc/haproxy/haproxy.cfg", stdin=THEIR_HAPROXY)
    # The package is removed, not purged; the one that comes has other default settings, and its service is enabled.
    owner.sh("spark1", "systemctl enable haproxy; dpkg --remove haproxy; systemctl daemon-reload")
    owner.sh("spark1", f"sed -i -E 's|^( /etc/haproxy/haproxy.cfg) .*|\\1 {'0' * 32}|' /var/lib/dpkg/status")
    run = background()
    run.until("system: waiting: python3")
    for node in lab.nodes:
        owner.sh(node, "umask 077; echo 'network: {version: 2, ethernets: {eth9: {mtuu: 1}}}' > /etc/netplan/90-x.yaml")
        owner.sh(node, "systemctl daemon-reload")  # as apt's step will; it runs netplan, which then ignores errors
        undo(owner.sh, node, "rm /etc/netplan/90-x.yaml; systemctl daemon-reload")
    before = network(owner)
    owner.sh("spark2", "systemctl stop updater")
    text = run.failure()
    assert owner.sh("spark2", "dpkg-query --show -f '${db:Status-Status}' python3.13-dev") == "installed"
    assert owner.sh("spark1", "dpkg-query --show -f '${db:Status-Status}' haproxy") == "installed"
    assert owner.sh("spark1", "cat /etc/haproxy/haproxy.cfg") == THEIR_HAPROXY.strip()
    assert owner.sh("spark1", "systemctl show --value -p UnitFileState haproxy") == "disabled"
    assert "Starting" not in owner.sh("spark1", "journalctl --unit haproxy")
    assert "netplan rejects the configuration; nothing was changed. /etc/netplan/90-x.yaml" in text
    assert "unknown key 'mtuu'" in text
    assert network(owner) == before


@pytest.mark.rare
def test_a_run_names_a_held_dpkg_lock_and_the_next_waits_for_it(lab, owner, background, undo):
    a_held_dpkg_lock_is_named(lab, owner)
    apt_waits_and_keeps_the_owners_settings_and_a_file_broken_meanwhile_is_refused(lab, owner, background, undo)


@pytest.mark.rare
def test_a_failed_change_is_undone_with_every_address_although_netplan_has_broken_meanwhile(lab, owner, undo):
    by_hand = "10.77.0.1/24 dev enp1s0f0np0"
    owner.sh("spark1", f"nmcli device set enp1s0f0np0 managed no; ip link set enp1s0f0np0 up; ip address add {by_hand}")
    undo(owner.sh, "spark1", f"ip address delete {by_hand}; nmcli device set enp1s0f0np0 managed yes")
    before = network(owner)
    after_each_activation(owner, undo, f"{DONGLE}; echo no luck >&2; exit 4")
    text = owner.play(fails=True).text
    await_undo(owner)
    for node in lab.nodes:
        owner.sh(node, "rm /etc/netplan/50-dongle.yaml")
    assert "The fabric did not come up. nmcli failed with status 4: no luck" in text
    assert "The previous network configuration is put back." in text
    assert_undone(owner, before)


def test_a_change_that_nobody_confirms_is_undone(lab, owner, background, undo):
    before = network(owner)
    leave_unconfirmed(lab, owner, background, undo, 2)
    assert_undone(owner, before)
    for node in lab.nodes:
        assert "The controller did not come back within 2 s" in owner.sh(node, "cat /run/gb10/status/fabric.json")


@pytest.mark.rare
def test_a_reboot_or_a_power_cut_before_the_confirmation_undoes_the_change(lab, owner, background, undo):
    before = network(owner)
    leave_unconfirmed(lab, owner, background, undo, 600)
    assert all("192.168.100." in owner.sh(node, f"cat {FABRIC_FILE}; ip address") for node in lab.nodes)
    lab.poweroff("spark1", hard=True)
    lab.poweron("spark1")
    lab.reboot("spark2")
    assert_undone(owner, before)
