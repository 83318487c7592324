"""What stops a run before it changes anything."""

import re

import pytest

TRACES = "ls -d /opt/gb10 /etc/gb10 /var/lib/gb10/* /etc/netplan/*gb10*; getent passwd gb10"


@pytest.fixture(autouse=True)
def nothing_changes(lab, owner):
    yield
    assert [owner.sh(node, TRACES, check=False) for node in lab.nodes] == ["", ""]


def test_limit_is_refused(owner):
    result = owner.play("site.yml", "--limit", "spark2", fails=True)
    assert "This run covers spark2, and the cluster is spark1, spark2" in result.text


def test_problems_come_in_one_report(lab, owner, undo):
    lab.unplug("spark1:0")
    undo(lab.cable, "spark1:0", "spark2:0")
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
