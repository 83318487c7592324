"""Ansible names a task when its first node has finished, so a run dies with the other node in the middle of it."""

import json

import pytest

from lab.owner import eventually


@pytest.mark.parametrize(
    ("task", "old_serves"),
    [
        ("Start installing the release", True),
        ("Examine the release", True),
        ("Let the requests in flight finish", False),
        ("Stop the ranks and switch them", False),
        ("Start the ranks", False),
        ("Wait for a right answer", False),
        ("Accept the deployment", False),
    ],
)
def test_each_run_is_killed_one_phase_later_than_the_last(owner, background, task, old_serves):
    owner.set(spark_vllm_version="0.32.0")
    run = background(playbook="upgrade.yml")
    run.until(task)
    run.kill()
    assert len(owner.versions()) <= 1
    if old_serves:
        assert owner.versions() == {"0.31.0"}
        assert "Paris" in owner.ask()


def test_the_next_run_finishes_although_a_dead_run_elsewhere_left_its_lock(owner, background):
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
    assert owner.sh("spark2", "ls /run/gb10-lock.json /var/lib/gb10/attempt.json", check=False) == ""
    assert "Paris" in owner.ask()


def test_a_run_killed_on_its_way_back_is_finished_by_rollback(owner, background):
    with owner.trying(spark_vllm_version="0.31.0", spark_env={"FAKE_VLLM_FAULT": "wrong"}):
        run = background()
        run.until("Decide which nodes return together")
        run.until("Stop the ranks and switch them")
        run.kill()
    assert len(owner.versions()) <= 1
    assert owner.ask() == ""
    owner.play("rollback.yml")
    assert owner.versions() == {"0.32.0"}
    assert "Paris" in owner.ask()


def test_a_full_disk_at_the_switch_returns_both_nodes(owner, background, undo):
    owner.sh("spark2", "cp -a /etc/gb10 /run/etc && mount -t tmpfs -o size=1m,mode=755 small /etc/gb10")
    owner.sh("spark2", "cp -a /run/etc/. /etc/gb10")
    with owner.trying(spark_vllm_version="0.31.0"):
        run = background()
        run.until("Decide which nodes change together")
        owner.sh("spark2", "cat /dev/zero > /etc/gb10/filler", check=False)
        undo(owner.sh, "spark2", "umount /etc/gb10")
        text = run.failure()
    assert "spark2: The disk is full" in text
    assert "Every node is back on vLLM 0.32.0" in text
    assert owner.versions() == {"0.32.0"}
    assert "Paris" in owner.ask()


def test_a_node_lost_while_the_new_release_starts_never_meets_the_old_one(lab, owner, background):
    owner.set(spark_vllm_version="0.31.0", spark_env={"FAKE_VLLM_START_SECONDS": "5"})
    run = background()
    run.until("Start the ranks")
    eventually(lambda: owner.versions("spark2") == {"0.31.0"})
    lab.poweroff("spark2", hard=True)
    text = run.failure()
    assert "spark2: It stopped answering" in text
    assert "is not complete" in text
    lab.poweron("spark2")
    assert owner.versions("spark1") == set()
    owner.play()
    assert owner.versions() == {"0.31.0"}
    assert "Paris" in owner.ask()
