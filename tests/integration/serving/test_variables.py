"""What an owner sees of the units' variables on a node, and how a host's own settings and drop-ins fare."""

import pytest
import yaml

from lab.situations.mishaps import await_serving

DROP_INS = "/etc/systemd/system/vllm-serve.service.d"


def environment(owner, node, unit):
    pid = owner.unit_property(node, unit, "MainPID")
    return dict(entry.split("=", 1) for entry in owner.sh(node, f"cat /proc/{pid}/environ").split("\0") if entry)


def test_a_host_has_its_own_variables_and_clock_and_a_drop_in_wins_or_is_reported(lab, owner):
    owner.set(spark_ray_memory_threshold=0.97, spark_env={"OWN": "of the group", "MARKED": "\ufeffa"})
    inventory = yaml.safe_load(lab.hosts_file.read_text())
    own = {"spark_env": {"OWN": "of spark2", "NCCL_PROTO": "Simple"}, "spark_gpu_clock_limit": 900}
    inventory["spark"]["hosts"]["spark2"] |= own
    lab.hosts_file.write_text(yaml.safe_dump(inventory, sort_keys=False))
    drop_in = "[Service]\nEnvironment=MAX_JOBS=7 NEW=1\nEnvironmentFile=/etc/mine.env\n"
    lab.exec("spark1", "sh", "-c", f"mkdir {DROP_INS}; cat >{DROP_INS}/mine.conf", stdin=drop_in)
    owner.sh("spark1", "echo PYTHONUNBUFFERED=2 >/etc/mine.env")

    run = owner.play("site.yml", "--diff")
    assert f"{DROP_INS}/mine.conf sets MAX_JOBS with Environment=, which loses" in run.text
    assert "different values of NCCL_PROTO" in run.text
    assert "of spark2" not in run.text
    lead, worker = environment(owner, "spark1", "vllm-serve"), environment(owner, "spark2", "ray-worker")
    assert [lead[name] for name in ("OWN", "MARKED", "NEW", "PYTHONUNBUFFERED")] == [
        "of the group",
        "\ufeffa",
        "1",
        "2",
    ]
    assert (worker["OWN"], "MARKED" in worker, "NCCL_PROTO" in lead) == ("of spark2", False, False)
    assert (worker["RAY_memory_usage_threshold"], worker["RAY_memory_monitor_refresh_ms"]) == ("0.97", "250")
    assert [owner.unit_files(node, "gb10-gpu-clock") for node in lab.nodes] == [[], ["gb10-gpu-clock.service"]]
    assert 'OWN="of spark2"' in owner.sh("spark2", "cat /etc/gb10/owner.env")
    assert "Paris" in owner.ask()


@pytest.mark.rare
def test_an_edit_by_hand_counts_from_the_next_start_and_the_next_run_takes_it_back(owner):
    worker = environment(owner, "spark2", "ray-worker")
    owner.sh("spark2", "sed -i s/^MAX_JOBS=.*/MAX_JOBS=99/ /etc/gb10/ray-worker.env")
    owner.sh("spark2", "systemctl stop ray-worker")
    owner.sh("spark1", "systemctl restart ray-head vllm-serve")
    owner.sh("spark2", "systemctl start ray-worker")
    await_serving(owner)
    assert environment(owner, "spark2", "ray-worker")["MAX_JOBS"] == "99"
    owner.play()
    assert environment(owner, "spark2", "ray-worker")["MAX_JOBS"] == worker["MAX_JOBS"]
