"""Upgrades of a pair: staged, accepted, rolled back, refused and undone."""

import re
import signal

import pytest

from lab.starts import STAGED_PAIR

LINKS = ("/opt/gb10/releases/current", "/opt/gb10/releases/previous")

pytestmark = pytest.mark.starts_from(STAGED_PAIR)


def linked(owner):
    (found,) = {owner.sh(node, f"readlink {' '.join(owner.existing(node, *LINKS))}") for node in owner.lab.nodes}
    return [release.partition("-")[0] for release in found.split()]


def staging_has_left_the_old_release_serving(lab, owner):
    assert (owner.versions(), linked(owner)) == ({"0.31.0"}, ["0.31.0"])
    for node in lab.nodes:
        assert owner.sh(node, "ls /opt/gb10/releases/0.32.0-*/gb10-receipt.json")


def a_bad_release_is_undone(owner, tmp_path):
    env, reason = {"FAKE_VLLM_FAULT": "wrong", "SOME_TOKEN": "of-the-bad-release"}, "it said ' Lyon.'"
    with owner.trying(spark_env=env):
        text = owner.play(fails=True).text
    assert reason in text
    assert "Every node is back on vLLM 0.31.0" in text
    assert (owner.versions(), linked(owner)) == ({"0.31.0"}, ["0.31.0"])
    assert not env.keys() & owner.variables("spark2").keys()
    assert "Paris" in owner.ask()
    assert reason in owner.gb10("doctor", "-e", f"spark_doctor_bundle={tmp_path}", fails=None).text


def a_good_release_is_accepted_and_a_second_run_is_refused(lab, owner, background):
    owner.set(spark_env={"FAKE_VLLM_START_SECONDS": "0"})
    lab.mirror.offline()
    first = background(playbook="upgrade.yml")
    first.reach("lock")
    first.process.send_signal(signal.SIGSTOP)
    refused = owner.play("rollback.yml", fails=True).text
    first.process.send_signal(signal.SIGCONT)
    assert f"Another run is changing this cluster: process {first.process.pid}" in refused
    text = first.success()
    assert re.search(r"Before: vLLM 0.31.0 .* After: vLLM 0.32.0 .* tokens/s on spark1, after .* Downtime: \d", text)
    assert owner.versions() == {"0.32.0"}
    assert linked(owner) == ["0.32.0", "0.31.0"]
    assert "Paris" in owner.ask()


def rollback_needs_no_network_and_says_what_site_will_do(lab, owner):
    lab.mirror.clear_log()
    text = owner.play("rollback.yml").text
    assert 'the next site.yml asks before it returns to that. To stay, set spark_vllm_version: "0.31.0"' in text
    with owner.trying(spark_api_keys={"laptop": {}}):
        assert "rolled back, because the inventory has it. The rollback left vLLM 0.32.0" in owner.play(fails=True).text
    assert lab.mirror.requests(".") == []
    assert owner.versions() == {"0.31.0"}
    assert linked(owner) == ["0.31.0", "0.32.0"]
    assert "FAKE_VLLM_START_SECONDS" not in owner.variables("spark1")
    assert "Paris" in owner.ask()


def only_current_and_previous_are_kept(lab, owner):
    lab.mirror.reset()
    owner.set(spark_vllm_version="0.33.0")
    assert "Removed the unused releases 0.32.0-" in owner.play("upgrade.yml", ANSIBLE_STRATEGY="free").text
    for node in lab.nodes:
        for place in ("/opt/gb10/releases/0.*", "/var/cache/gb10/0.*", "/var/lib/gb10/packages/*/wheels"):
            assert re.findall(r"/(0\.\d+\.0)-", owner.sh(node, f"ls -d {place}")) == ["0.31.0", "0.33.0"]
        assert "vllm==0.32.0" in owner.sh(node, "cat /var/lib/gb10/packages/0.32.0-*/resolved.txt")


@pytest.mark.leaves_as_found
def test_a_release_that_fails_the_gate_stops_nothing(owner):
    before = owner.invocations()
    with owner.trying(spark_vllm_args={"no-such-option": 1}):
        assert "--no-such-option" in owner.play("upgrade.yml", fails=True).text
    assert owner.invocations() == before


@pytest.mark.rare
@pytest.mark.leaves_as_found
@pytest.mark.parametrize(
    ("edit", "reasons"),
    [
        ({"spark_vllm_version": "0.99.0"}, ["No set of wheels satisfies vllm==0.99.0", "Check spark_vllm_version"]),
        ({"spark_vllm_version": "0.35.0"}, ["9.2", "The release was not activated", "spark_skip_checks: [kernels]"]),
        (
            {"spark_env": {"FAKE_VLLM_FAULT": "hang"}, "spark_start_timeout": 30},
            ["no token came", "Every node is back"],
        ),
        ({"spark_env": {"FAKE_VLLM_FAULT": "slow"}}, ["The model is too slow", "Every node is back"]),
    ],
    ids=["staging", "kernels", "hang", "slow"],
)
def test_the_old_release_outlasts_other_faults(owner, edit, reasons):
    with owner.trying(**edit):
        text = owner.play("upgrade.yml", fails=True).text
    assert [reason for reason in reasons if reason not in text] == []
    assert (owner.versions(), "Paris" in owner.ask()) == ({"0.31.0"}, True)


def test_a_pair_is_upgraded_and_rolled_back(lab, owner, background, tmp_path):
    staging_has_left_the_old_release_serving(lab, owner)
    owner.set(spark_vllm_version="0.32.0")
    a_bad_release_is_undone(owner, tmp_path)
    a_good_release_is_accepted_and_a_second_run_is_refused(lab, owner, background)
    rollback_needs_no_network_and_says_what_site_will_do(lab, owner)


@pytest.mark.rare
def test_a_third_release_prunes_the_one_that_was_rolled_back(lab, owner):
    owner.play("upgrade.yml", "-e", "spark_vllm_version=0.32.0")
    owner.play("rollback.yml")
    only_current_and_previous_are_kept(lab, owner)
