"""Faults of apt and netplan."""

from lab.owner import eventually

HOLD_LOCK = "import fcntl, signal; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, 2); signal.pause()"
NETWORK = "sha256sum /etc/netplan/*; ip -4 -brief address; ip route; cat /sys/class/net/*/mtu"
FABRIC_FILE = "/etc/netplan/70-gb10-fabric.yaml"


def network(owner):
    return {node: owner.sh(node, NETWORK) for node in owner.lab.nodes}


def replace_udevadm(owner, undo, script):
    for node in owner.lab.nodes:
        owner.sh(
            node, f"printf '#!/bin/sh\\n%s\\n' '{script}' > /usr/local/bin/udevadm; chmod +x /usr/local/bin/udevadm"
        )
        undo(owner.sh, node, "rm /usr/local/bin/udevadm")


def assert_undone(owner, before):
    for node in owner.lab.nodes:
        eventually(lambda node=node: not owner.sh(node, "systemctl list-units --no-legend 'gb10-job-fabric*'"), 180)
        assert owner.sh(node, "systemctl is-active NetworkManager") == "active"
        assert not owner.sh(node, "ls /var/lib/gb10/fabric-undo.json", check=False)
    eventually(lambda: network(owner) == before)
    for node, peer in (("spark1", "spark2"), ("spark2", "spark1")):
        assert owner.sh(peer, f"ssh-keyscan -t ed25519 {owner.lab.address(node)}")


def test_a_held_dpkg_lock_is_named(lab, owner):
    owner.sh("spark2", "dpkg --remove python3-dev python3.13-dev")
    lab.exec("spark2", "systemd-run", "--unit=updater", "--service-type=exec", "python3", "-c", HOLD_LOCK)
    holder = owner.sh("spark2", "systemctl show --value -p MainPID updater")
    with owner.trying(spark_dpkg_lock_timeout=1):
        text = owner.play(fails=True).text
    assert f"Could not install python3.13-dev. python3 (process {holder}) holds /var/lib/dpkg/lock-frontend" in text
    assert "within 1 s (spark_dpkg_lock_timeout)" in text


def test_apt_waits_for_the_lock_and_invalid_netplan_is_refused(lab, owner, background, undo):
    for node in lab.nodes:
        owner.sh(node, "umask 077; echo 'network: {version: 2, ethernets: {eth9: {mtuu: 1}}}' > /etc/netplan/90-x.yaml")
        undo(owner.sh, node, "rm /etc/netplan/90-x.yaml")
    before = network(owner)
    run = background()
    run.until("system: waiting: python3")
    owner.sh("spark2", "systemctl stop updater")
    text = run.failure()
    assert owner.sh("spark2", "dpkg-query --show -f '${db:Status-Status}' python3.13-dev") == "installed"
    assert "netplan rejects the configuration; nothing was changed. /etc/netplan/90-x.yaml" in text
    assert "unknown key 'mtuu'" in text
    assert network(owner) == before


def test_a_crash_of_netplan_is_undone(owner, undo):
    before = network(owner)
    replace_udevadm(owner, undo, "exit 1")
    text = owner.play(fails=True).text
    assert "netplan apply failed. The previous network configuration is put back." in text
    assert "udevadm" in text
    assert_undone(owner, before)


def test_a_change_that_nobody_confirms_is_undone(lab, owner, background, undo):
    before = network(owner)
    replace_udevadm(owner, undo, "until test -e /run/controller-is-dead; do sleep 0.2; done")
    run = background("-e", '{"spark_fabric_confirm_timeout": 2}')
    eventually(lambda: all(owner.sh(node, f"ls {FABRIC_FILE}", check=False) for node in lab.nodes), 180)
    run.kill()
    for node in lab.nodes:
        owner.sh(node, "touch /run/controller-is-dead")
    assert_undone(owner, before)
    for node in lab.nodes:
        assert "The controller did not come back within 2 s" in owner.sh(node, "cat /run/gb10/status/fabric.json")
