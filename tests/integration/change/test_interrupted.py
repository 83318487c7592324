"""An upgrade that loses its controller, a node or its disk space."""

import json

import pytest

from lab import shortcuts
from lab.owner import eventually
from lab.starts import STAGED_PAIR

pytestmark = pytest.mark.starts_from(STAGED_PAIR)


@pytest.fixture(autouse=True)
def without_shortcuts(lab, owner):
    for node in lab.nodes:
        owner.sh(node, shortcuts.REMOVAL)


@pytest.mark.rare
def test_a_full_disk_at_the_switch_returns_both_nodes(owner, background):
    owner.set(spark_vllm_version="0.32.0")
    owner.sh("spark2", "cp -a /etc/gb10 /run/etc && mount -t tmpfs -o size=1m,mode=755 small /etc/gb10")
    owner.sh("spark2", "cp -a /run/etc/. /etc/gb10")
    run = background()
    run.reach("plan the change")
    owner.sh("spark2", "cat /dev/zero > /etc/gb10/filler", ok=[1])
    text = run.failure()
    owner.sh("spark2", "rm /etc/gb10/filler")
    assert "spark2: The disk is full" in text
    assert "Every node is back on vLLM 0.31.0" in text
    assert owner.versions() == {"0.31.0"}
    assert "Paris" in owner.ask()


def a_run_is_killed_at_the_switch(owner, background):
    run = background(playbook="upgrade.yml")
    run.reach("switch")
    run.kill()
    assert len(owner.versions()) <= 1


def the_next_run_finishes_although_a_dead_run_elsewhere_left_its_lock(owner):
    lock = json.loads(owner.sh("spark1", "cat /run/gb10-lock.json"))
    lock["run"] |= {"id": "other", "machine": "elsewhere", "who": "process 7 of me on laptop"}
    owner.lab.exec("spark2", "tee", "/run/gb10-lock.json", stdin=json.dumps(lock))
    assert (
        "process 7 of me on laptop. Wait until it has ended. If it was killed"
        in owner.play("stop.yml", fails=True).text
    )
    owner.sh("spark2", "touch -d '-16 min' /run/gb10-lock.json")
    owner.play("upgrade.yml")
    assert owner.versions() == {"0.32.0"}
    assert owner.sh("spark2", "readlink /opt/gb10/releases/previous").startswith("0.31.0")
    assert owner.existing("spark2", "/run/gb10-lock.json", "/var/lib/gb10/attempt.json") == []
    assert "Paris" in owner.ask()


def test_an_upgrade_that_is_killed_is_finished_by_the_next(owner, background):
    owner.set(spark_vllm_version="0.32.0")
    a_run_is_killed_at_the_switch(owner, background)
    the_next_run_finishes_although_a_dead_run_elsewhere_left_its_lock(owner)


@pytest.mark.rare
def test_a_node_lost_while_the_new_release_starts_never_meets_the_old_one(lab, owner, background):
    owner.set(spark_vllm_version="0.32.0", spark_env={"FAKE_VLLM_START_SECONDS": "5"})
    run = background()
    run.reach("start")
    eventually(lambda: owner.versions("spark2") == {"0.32.0"})
    lab.poweroff("spark2", hard=True)
    text = run.failure()
    assert "spark2: It stopped answering" in text
    assert "is not complete" in text
    lab.poweron("spark2")
    assert owner.versions("spark1") == set()
    owner.play()
    assert owner.versions() == {"0.32.0"}
    assert "Paris" in owner.ask()
