"""What stops a run before it changes anything."""

import re

import pytest

from lab.starts import Bare

TRACES = ("/opt/gb10", "/etc/gb10", "/var/lib/gb10/*", "/etc/netplan/*gb10*")

pytestmark = [pytest.mark.starts_from(Bare()), pytest.mark.leaves_as_found]


@pytest.fixture(autouse=True)
def nothing_changes(lab, owner):
    yield
    for node in lab.nodes:
        assert owner.existing(node, *TRACES) == []
        assert "gb10:" not in owner.sh(node, "cat /etc/passwd")


def test_limit_is_refused(owner):
    result = owner.play("site.yml", "--limit", "spark2", fails=True)
    assert "This run covers spark2, and the cluster is spark1, spark2" in result.text


def test_problems_come_in_one_report(lab, owner, undo):
    lab.unplug("spark1:0")
    undo(lab.cable, "spark1:0", "spark2:1")
    owner.sh("spark2", """echo '{"name": "NVIDIA A10", "compute_cap": "8.6"}' > /etc/nvidia-smi.json""")
    undo(owner.sh, "spark2", "rm /etc/nvidia-smi.json")
    owner.sh("spark1", "mount -t tmpfs -o size=8m small /opt")
    undo(owner.sh, "spark1", "umount /opt")
    owner.sh("spark2", "useradd gb10")
    undo(owner.sh, "spark2", "userdel gb10")
    with owner.trying(spark_model="lab/no-such-model"):
        result = owner.play(fails=True)
    assert result.changed == 0
    assert "No QSFP cable joins spark1 and spark2" in result.text
    assert "lab/no-such-model was not found" in result.text
    assert "already has an account named gb10" in result.text
    assert re.search(r"spark2\W+Its GPU is NVIDIA A10", result.text)
    assert re.search(r"spark1\W+The disk at /opt has 8.0 MiB free and needs", result.text)


def test_a_subnet_in_use_and_a_gated_model_without_a_token(owner, gated, undo):
    owner.sh("spark2", "ip address add 192.168.100.77/24 dev enP7s7")
    undo(owner.sh, "spark2", "ip address delete 192.168.100.77/24 dev enP7s7")
    with owner.trying(spark_model="lab/gated"):
        result = owner.play(fails=True)
    assert result.changed == 0
    assert "overlaps 192.168.100.77/24 on enP7s7. Set spark_fabric_network" in result.text
    assert "lab/gated is gated" in result.text
    assert "set spark_hf_token" in result.text


def test_a_netplan_file_that_the_generator_rejects_or_cannot_read_is_named(owner, undo):
    dongle = "network: {ethernets: {usb: {match: {driver: r8152}, dhcp4: true}}}"
    owner.sh("spark1", f"echo '{dongle}' > /etc/netplan/50-dongle.yaml; netplan get")
    undo(owner.sh, "spark1", "rm /etc/netplan/50-dongle.yaml")
    owner.sh("spark2", "ln -s /mnt/gone.yaml /etc/netplan/60-linked.yaml")
    undo(owner.sh, "spark2", "rm /etc/netplan/60-linked.yaml")
    result = owner.play(fails=True)
    assert result.changed == 0
    assert "spark1: netplan rejects the configuration. /etc/netplan/50-dongle.yaml: usb: " in result.text
    assert "spark2: netplan rejects the configuration. /etc/netplan/60-linked.yaml cannot be read" in result.text
    for node in owner.lab.nodes:
        assert owner.sh(node, "ls /run/NetworkManager/system-connections/netplan-NM-*")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-i", "spark-pair"], "placeholder"),
        (["-i", "spark-pair", "--limit", "spark2"], "placeholder"),
        (["-i", "spark-piar"], "spark-piar does not exist"),
    ],
)
def test_site_refuses_before_any_connection(owner, arguments, words):
    result = owner.finish(owner.start("ansible-playbook", "site.yml", *arguments, offline=True), fails=True)
    assert words in result.text
    assert "UNREACHABLE" not in result.text
