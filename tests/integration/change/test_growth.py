"""A pair grows into a ring. The ring meets slips in the inventory, a new address, and shrinks again."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from lab.owner import ROOT
from lab.terminal import answering
from tests.integration.change.ring import PAIRS_ADDRESSES, RING, argv

ADDRESSES = "ip -4 -o address show to 192.168.100.0/23 | awk '{print $2, $4}'"


@contextmanager
def with_hosts(lab, **lines):
    """Retype hosts' lines for the length of a block; None deletes one."""
    before = lab.hosts_file.read_text()
    inventory = yaml.safe_load(before)
    inventory["spark"]["hosts"] = {name: line for name, line in (inventory["spark"]["hosts"] | lines).items() if line}
    lab.hosts_file.write_text(yaml.safe_dump(inventory, sort_keys=False))
    try:
        yield
    finally:
        lab.hosts_file.write_text(before)


pytestmark = pytest.mark.starts_from(RING)


@pytest.mark.leaves_as_found
def test_the_ring_keeps_the_pairs_addresses_and_its_nccl_build(lab, owner):
    assert "Compiling" not in owner.sh("spark3", "cat /var/log/gb10/nccl.log")
    assert "--tensor-parallel-size=3" in argv(owner)
    assert "Paris" in owner.ask()
    assert {node: owner.sh(node, ADDRESSES) for node in PAIRS_ADDRESSES} == PAIRS_ADDRESSES
    assert "enp1s0f1np1" in owner.sh("spark1", "cat /etc/netplan/70-gb10-fabric.yaml")
    assert owner.deployment("spark3")["units"]["ray-worker"]["env"]["VLLM_HOST_IP"] == lab.address("spark3")


@pytest.mark.rare
@pytest.mark.leaves_as_found
def test_a_slip_in_a_hosts_line_does_not_shrink_the_ring(lab, owner):
    before = owner.invocations()
    with with_hosts(lab, spark2=lab.address("spark2")):
        line = lab.hosts_file.read_text().splitlines().index("    spark2: 198.51.100.12") + 1
        for refused in (owner.gb10("up", fails=True), owner.play(fails=True)):
            assert f"line {line}" in refused.text
    assert owner.invocations() == before
    assert "Paris" in owner.ask()


@pytest.mark.leaves_as_found
def test_a_deleted_line_is_asked_about_before_anything_changes(lab, owner, tmp_path):
    before = owner.invocations(), owner.sh("spark1", "cat /etc/gb10/ray-token")
    with with_hosts(lab, spark3=None):
        declined = answering(lab, "no", "ansible-playbook", "site.yml")
        assert "This run drops spark3 from the cluster" in declined.text
        assert declined.status and "The confirmation is 'no', so nothing was changed" in declined.text
        options = ("--project-dir", str(ROOT), "--inventory", str(lab.inventory), "--playbook", "site.yml")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        unattended = owner.finish(owner.start("ansible-runner", "run", str(tmp_path), *options, PATH=path), fails=True)
        assert "no terminal to ask on, so nothing was changed. This run drops spark3" in unattended.text
        assert [status.read_text() for status in tmp_path.glob("artifacts/*/status")] == ["failed"]
    assert (owner.invocations(), owner.sh("spark1", "cat /etc/gb10/ray-token")) == before
    assert "Paris" in owner.ask()


@pytest.mark.rare
def test_a_rollback_to_the_pair_is_asked_about(lab, owner):
    assert "There is no terminal to ask on" in owner.play("rollback.yml", fails=True).text
    done = answering(lab, "yes", "gb10", "rollback")
    assert "This rollback drops spark3 from the serving cluster" in done.text
    assert (done.status, owner.deployment("spark1")["cluster"]) == (0, ["spark1", "spark2"]), done.output
    assert "brings back a change that was rolled back" in owner.play(fails=True).text
    assert "drops" not in owner.play("rollback.yml").text
    assert "--tensor-parallel-size=3" in argv(owner)
    assert "Paris" in owner.ask()


@pytest.mark.rare
def test_a_changed_lan_address_is_named_and_the_next_run_mends_it(lab, owner, tmp_path):
    old, new = lab.address("spark3"), lab.readdress("spark3", 77)
    lab.hosts_file.write_text(lab.hosts_file.read_text().replace(old, new))
    change = f"spark3's LAN address has changed from {old} to {new}"
    assert f"{change}. Run `gb10 up`" in owner.gb10("status", fails=True).text
    report = json.loads(owner.gb10("doctor", "--json", "-e", f"spark_doctor_bundle={tmp_path}", fails=True).output)
    assert (report["node"], report["cause"].partition(",")[0]) == ("spark3", change)
    assert f"reserve {new} for spark3." in owner.play().text
    assert "Paris" in owner.ask()


def the_native_executor_leaves_nothing_of_ray(lab, owner):
    owner.set(spark_executor="native")
    owner.play()
    assert "Paris" in owner.ask()
    assert "--headless" in argv(owner, "spark3")
    for node in lab.nodes:
        assert "/ray " not in owner.sh(node, "ps -u gb10 -ww -o args")
        assert owner.unit_files(node, "ray-") == []


def removing_the_third_leaves_the_first_pair_on_ray(owner):
    owner.set(spark_executor=None)
    owner.play("remove_node.yml", "-e", "spark_remove=spark3", "-e", "spark_confirm=spark3")
    assert "--pipeline-parallel-size=2" in argv(owner)
    assert "Paris" in owner.ask()
    assert {node: owner.sh(node, ADDRESSES) for node in PAIRS_ADDRESSES} == PAIRS_ADDRESSES
    assert owner.unit_files("spark2", "vllm-") == []
    for node, expected in (("spark1", 2), ("spark2", 2), ("spark3", 0)):
        assert owner.sh(node, "ip -4 -o address").count("inet 192.168.") == expected


def a_confirmed_run_says_what_it_drops_and_goes_on(lab, owner):
    with with_hosts(lab, spark2=None, spark3=None):
        assert "This run drops spark2 from the cluster" in owner.gb10("up", "--yes").text
    assert owner.deployment("spark1")["cluster"] == ["spark1"]
    assert "Paris" in owner.ask()


@pytest.mark.rare
def test_a_ring_changes_its_executor_and_shrinks_to_one_node(lab, owner):
    the_native_executor_leaves_nothing_of_ray(lab, owner)
    removing_the_third_leaves_the_first_pair_on_ray(owner)
    a_confirmed_run_says_what_it_drops_and_goes_on(lab, owner)
