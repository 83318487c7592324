import pytest


def safeguards(owner, *options, fails=False):
    return owner.play("site.yml", "--tags=safeguards", *options, fails=fails)


def test_an_owners_earlyoom_is_left_alone_and_a_refused_cap_leaves_nothing(owner):
    owner.sh("spark2", "systemd-run --collect --unit=earlyoom sleep 600")
    owner.set(spark_earlyoom=True, spark_gpu_clock_limit=4000)
    checked = safeguards(owner, "--check", "--diff")
    assert "+ExecStart=nvidia-smi -lgc 200,4000" in checked.output
    assert owner.existing("spark1", "/etc/systemd/system/gb10-gpu-clock.service", "/usr/bin/earlyoom") == []

    owner.sh("spark1", "systemd-run --collect --unit=earlyoom sleep 600")
    text = safeguards(owner, fails=True).text
    assert "earlyoom.service is your own" in text
    assert "The clocks 200,4000 are not supported" in text
    for node in ("spark1", "spark2"):
        assert owner.unit_files(node, "gb10-gpu-clock") == owner.unit_files(node, "gb10-earlyoom") == []
        assert owner.unit_property(node, "earlyoom") == "active"


@pytest.mark.rare
def test_a_journal_in_memory_moves_to_the_disk_until_an_uninstall(lab, owner):
    folder = "/etc/systemd/journald.conf.d"
    for node, name in (("spark1", "99-ram.conf"), ("spark2", "10-ram.conf")):
        lab.exec(node, "tee", f"{folder}/{name}", stdin="[Journal]\nStorage=volatile\n")
        owner.sh(node, f"rm {folder}/lab.conf; systemctl restart systemd-journald")
    assert f"spark1: {folder}/99-ram.conf keeps the journal off the disk" in safeguards(owner).text
    assert safeguards(owner).changed == 0
    owner.sh("spark2", "echo kept | systemd-cat -t hardening; journalctl --sync")
    assert "kept" in owner.sh("spark2", "journalctl -q -D /var/log/journal -t hardening")
    owner.play("uninstall.yml", "-e", "spark_confirm=yes")
    assert owner.existing("spark2", f"{folder}/*") == [f"{folder}/10-ram.conf"]
