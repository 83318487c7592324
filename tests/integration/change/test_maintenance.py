"""Updates with real apt, reboots, and turning the cluster off and on."""

import platform

import pytest

from lab.clients import team, traffic
from lab.owner import eventually
from lab.situations.mishaps import await_serving
from lab.situations.updates import DRIVER, FIRST_KERNEL, FLASH_HOLD, FLASH_LOG, FLASH_UNIT, FLASHER, Archive
from lab.starts import PAIR, Made, installing

OLD, NEW, FAULTY = FIRST_KERNEL, "6.17.0-1014-nvidia", "7.0.0-1019-nvidia"


def boots(owner):
    return [owner.sh(node, "cat /proc/sys/kernel/random/boot_id") for node in owner.lab.nodes]


def rebooted(owner, before):
    return [now != then for now, then in zip(boots(owner), before, strict=True)]


def drivers(owner):
    return [owner.sh(node, f"dpkg-query -W -f='${{Version}}' {DRIVER}") for node in owner.lab.nodes]


def a_kernel_without_its_module_is_refused(owner, archive):
    archive.kernel(NEW, with_module=False)
    archive.driver("580.126.09")
    owner.sh("spark2", f"apt-mark hold {DRIVER}")
    text = owner.gb10("update", "--yes", fails=True).text
    assert f"The kernel {NEW} would boot without its NVIDIA module" in text
    assert f"would differ in {DRIVER}: 580.126.09 on spark1, 580.95.05 on spark2" in text
    owner.sh("spark2", f"apt-mark unhold {DRIVER}")


def what_would_break_a_spark_is_refused(owner, archive):
    running = owner.invocations()
    a_kernel_without_its_module_is_refused(owner, archive)
    archive.kernel(NEW)
    assert f"{DRIVER} 580.95.05 -> 580.126.09 spark1, spark2" in owner.play("update.yml", "--check").text
    assert "add --yes" in owner.gb10("update", fails=True).text
    assert (owner.invocations(), drivers(owner)) == (running, ["580.95.05"] * 2)


def a_failing_script_stops_the_update(owner, archive):
    archive.driver("580.126.10", "test ! -e /etc/broken || exit 1; while test -e /etc/slow; do sleep 0.2; done")
    owner.sh("spark2", "touch /etc/broken")
    text = owner.play("update.yml", fails=True).text
    assert "spark2: It was not updated. The update failed." in text
    assert "On spark1, spark2, no other kernel has a module for the driver" in text
    assert "A maintenance was left unfinished" in owner.gb10("status", fails=True).text
    owner.sh("spark2", "mv /etc/broken /etc/slow")


def the_next_run_goes_on_where_one_was_killed(owner, background):
    before = boots(owner)
    run = background(playbook="update.yml")
    run.until("update-install: installing the updates")
    run.kill()
    assert owner.sh("spark2", "systemctl is-active gb10-job-update-install") == "active"
    owner.sh("spark2", "rm /etc/slow")
    assert "Speed:" in owner.gb10("update", "--yes").text
    assert "Paris" in owner.ask()
    assert (rebooted(owner, before), drivers(owner)) == ([True, True], ["580.126.10"] * 2)
    assert owner.sh("spark1", f"dpkg-query -W -f='${{db:Status-Status}}' linux-image-{OLD}") == "installed"


@pytest.mark.rare
def test_an_update_of_a_pair(owner, archive, background):
    what_would_break_a_spark_is_refused(owner, archive)
    a_failing_script_stops_the_update(owner, archive)
    the_next_run_goes_on_where_one_was_killed(owner, background)
    running = owner.invocations()
    assert "The nodes are up to date" in owner.play("update.yml").text
    assert owner.invocations() == running
    assert owner.existing("spark1", "/var/lib/fwupd-lab") == []


def pin(owner, default):
    for node in owner.lab.nodes:
        owner.sh(node, f"""echo 'GRUB_DEFAULT="{default}"' > /etc/default/grub && update-grub""")


def the_kernel_that_will_boot_is_judged(owner, archive, running, newer):
    archive.kernel(FAULTY)
    pin(owner, f"Advanced options for Ubuntu>Ubuntu, with Linux {FAULTY}")
    assert f"Without kho=off, kernel {FAULTY} can fail" in owner.gb10("update", "--yes", fails=True).text
    archive.kernel(newer)
    archive.driver("580.126.09", also=FLASHER)
    archive.firmware_manager()
    pin(owner, "1>2")  # no entry today, and the running kernel once a newer one is above it
    text = owner.gb10("update", "--yes", fails=True).text
    assert f"The kernel {running} would boot without its NVIDIA module" in text
    assert "GRUB's default, '1>2', leads to it" in text


def a_vendors_source_goes_down(lab, owner):
    """The refused run has fetched its list, with an update that can no longer be downloaded."""
    lab.mirror.files.joinpath("vendor").rename(lab.mirror.files / "gone")
    pin(owner, "0")
    text = owner.gb10("update", "--yes", fails=True).text
    assert f"spark2: apt cannot use the source {lab.mirror.url}/files/vendor" in text
    assert "spark_skip_checks: [sources]" in text
    owner.set(spark_skip_checks=[*owner.get("spark_skip_checks"), "sources"])


def flashes(owner):
    return owner.sh("spark2", f"cat {FLASH_LOG}").split()


def has_rank(owner):
    return "Starting ray-worker from the release" in owner.sh("spark2", "journalctl --unit=ray-worker --invocation=0")


def an_update_reboots_only_after_the_flash(owner, background, running):
    before = boots(owner)
    owner.sh("spark2", f"touch {FLASH_HOLD}")
    run = background(playbook="update.yml")
    run.until(f"waiting for {FLASH_UNIT}")
    assert (rebooted(owner, before), flashes(owner)) == ([False, False], ["begun"])
    owner.sh("spark2", f"rm {FLASH_HOLD}")
    text = run.success()
    assert "firmware the ConnectX-7 is flashed if it is behind; that cannot be undone spark1, spark2" in text
    assert f"The running kernel {running} is kept, but loses its NVIDIA module" in text
    assert (rebooted(owner, before), flashes(owner)) == ([True, True], ["begun", "ended"] * 2)
    assert owner.existing("spark2", f"/lib/modules/{running}/modules.dep") == []
    assert "Paris" in owner.ask()


def a_reboot_into_a_kernel_without_a_module_is_refused(owner, running):
    pin(owner, "1>2")
    assert f"boots next, {running}, has no NVIDIA module" in owner.gb10("reboot", "--yes", fails=True).text
    pin(owner, "0")


def a_flash_at_boot_holds_the_model_and_every_run_back(lab, owner, background):
    owner.sh("spark2", f"touch {FLASH_HOLD}")
    lab.reboot("spark2")
    eventually(lambda: "spark2 is flashing its ConnectX-7" in owner.sh("spark1", "journalctl --unit=gb10-watchdog"))
    before = boots(owner)
    run = background(playbook="reboot.yml")
    run.until(f"waiting for {FLASH_UNIT}")
    run.kill()
    run = background(playbook="poweroff.yml")
    run.until(f"waiting for {FLASH_UNIT}")
    assert (has_rank(owner), rebooted(owner, before)) == (False, [False, False])
    owner.sh("spark2", f"rm {FLASH_HOLD}")
    run.success()
    eventually(lambda: not any(map(lab.is_powered, lab.nodes)), 120)
    lab.poweron(*lab.nodes)
    await_serving(owner, 120)
    assert (has_rank(owner), flashes(owner)) == (True, ["begun", "ended"] * 4)


@pytest.mark.rare
def test_an_update_as_dgx_os_brings_it(lab, owner, background):
    running = platform.release()  # the nodes run this machine's kernel
    newer = f"{int(running.split('.')[0]) + 2}.0.0-1-nvidia"
    archive, vendor = Archive(owner), Archive(owner, "vendor")
    archive.set_up_nodes(running)
    vendor.publish("vendors-tool", "1")
    source = f"echo '{vendor.source}' > /etc/apt/sources.list.d/vendor.list"
    owner.sh("spark2", f"{source} && apt-get update && apt-get -y install vendors-tool")
    vendor.publish("vendors-tool", "2")
    serving = owner.invocations()
    the_kernel_that_will_boot_is_judged(owner, archive, running, newer)
    a_vendors_source_goes_down(lab, owner)
    assert owner.invocations() == serving
    an_update_reboots_only_after_the_flash(owner, background, running)
    a_reboot_into_a_kernel_without_a_module_is_refused(owner, running)
    a_flash_at_boot_holds_the_model_and_every_run_back(lab, owner, background)


def a_restart_loses_no_request(owner):
    running = owner.invocations()
    with traffic.steady(owner, clients=2) as requests:
        owner.gb10("restart", "--yes")
    assert [request for request in requests if request["error"]] == []
    assert all(now != running[node] for node, now in owner.invocations().items())


def a_node_that_does_not_come_back_leaves_the_other_serving(owner):
    before = boots(owner)
    owner.sh("spark2", "systemctl mask ssh.service ssh.socket")
    text = owner.gb10("update", "--firmware", "--yes", "-e", "spark_reboot_timeout=20", fails=True).text
    assert "firmware Embedded Controller 1.0 -> 2.0 spark1, spark2" in text
    assert "spark2: It has not come back" in text
    assert "Left as they were: spark1" in text
    assert "Paris" in owner.ask()
    assert rebooted(owner, before) == [False, True]
    assert owner.existing("spark2", "/var/lib/gb10/lock.json") != []
    owner.sh("spark2", "systemctl unmask ssh.service ssh.socket && systemctl start ssh")


def a_broken_driver_keeps_clients_away(owner):
    owner.sh("spark2", """echo '{"error": "Driver/library version mismatch"}' > /etc/nvidia-smi.json""")
    assert "spark2: nvidia-smi finds no GPU" in owner.gb10("update", "--yes", fails=True).text
    owner.sh("spark2", "rm /etc/nvidia-smi.json")


def a_reboot_finishes_that_and_rolls_on(owner):
    before = boots(owner)
    owner.gb10("reboot", "--yes")
    assert rebooted(owner, before) == [True, False]
    owner.gb10("status")


def a_stopped_model_starts_as_it_was(owner):
    owner.gb10("stop")
    with owner.trying(spark_vllm_version="0.32.0"):
        owner.gb10("start")
    assert ("Paris" in owner.ask(), owner.versions()) == (True, {"0.31.0"})


def serving_returns_after_a_power_off(lab, owner):
    with traffic.steady(owner, clients=2) as requests:
        owner.gb10("poweroff", "--yes")
    cut_short = ("RemoteProtocolError", "ReadError", "the stream ended")
    assert [each for each in requests if (each["error"] or "").startswith(cut_short)] == []
    eventually(lambda: not any(map(lab.is_powered, lab.nodes)), 120)
    lab.poweron(*lab.nodes)
    await_serving(owner, 120)


@pytest.mark.rare
@pytest.mark.starts_from(Made(PAIR, installing(spark_nodes_per_replica=1)))
def test_two_replicas_take_turns(lab, owner, archive):
    a_restart_loses_no_request(owner)
    a_node_that_does_not_come_back_leaves_the_other_serving(owner)
    a_broken_driver_keeps_clients_away(owner)
    a_reboot_finishes_that_and_rolls_on(owner)


def test_a_pair_refuses_a_harmful_update_and_is_stopped_started_and_turned_off(lab, owner, archive):
    a_kernel_without_its_module_is_refused(owner, archive)
    a_stopped_model_starts_as_it_was(owner)
    serving_returns_after_a_power_off(lab, owner)


@pytest.mark.rare
@pytest.mark.starts_from(team.TEAM)
def test_each_model_restarts_alone_and_all_that_served_return_from_a_reboot(owner):
    chat = owner.invocations()
    owner.gb10("restart", "embed", "--yes")
    assert owner.invocations() == chat
    assert "`gb10 use` makes room" in owner.gb10("start", "coder", fails=True).text
    before = boots(owner)
    owner.gb10("reboot", "--yes")
    assert rebooted(owner, before) == [True, True]
    assert [team.status_of(owner, name) for name in ("chat", "embed", "coder")] == [200, 200, 503]
