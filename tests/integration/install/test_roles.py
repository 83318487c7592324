"""The roles one by one in an owner's playbook, check mode and tags; and one node alone."""

import json
from pathlib import Path

import pytest

from lab.owner import eventually
from lab.starts import Bare

# NetworkManager writes its timestamps by its own clock.
FOOTPRINT = """
find /etc /opt /var/lib /var/cache -xdev -type f -newer /tmp/mark ! -path /var/lib/NetworkManager/timestamps
id gb10; ip -4 -brief address
"""

pytestmark = pytest.mark.starts_from(Bare())


def locked(lab, owner):
    return [node for node in lab.nodes if owner.existing(node, "/run/gb10-lock.json")]


def cable_other_ports(lab):
    lab.unplug("spark1:0")
    lab.cable("spark1:1", "spark2:0")


def check_mode_on_bare_nodes_shows_the_fabric_and_changes_nothing(lab, owner):
    before = {node: owner.sh(node, f"touch /tmp/mark; {FOOTPRINT}") for node in lab.nodes}
    preview = owner.play("site.yml", "--check", "--diff")
    assert "+    enP2p1s0f1np1:" in preview.output
    assert preview.changed > 0
    assert "No release is installed" in owner.play("check.yml", "-e", "spark_check_bandwidth=false").text
    assert {node: owner.sh(node, FOOTPRINT) for node in lab.nodes} == before


def the_roles_alone_make_a_cluster_over_different_ports(lab, owner):
    owner.play(str(Path(__file__).with_name("own.yml")))
    assert "192.168.100.10/24" in owner.sh("spark1", "ip address show enp1s0f1np1")
    assert "lab-extra==1.0.0" in owner.sh("spark2", "cat /opt/gb10/current/requirements.txt")
    assert owner.port() == 8123
    assert "Paris" in owner.ask()
    assert locked(lab, owner) == []


def a_role_that_fails_gives_the_lock_back(lab, owner, tmp_path):
    play = {"hosts": "spark", "become": True, "gather_facts": False, "roles": ["gb10.cluster.gateway"]}
    (tmp_path / "gateway.yml").write_text(json.dumps([play]))
    owner.sh("spark1", "systemd-run --unit=squatter python3 -m http.server --directory /nonexistent 8124")
    eventually(lambda: owner.sh("spark1", "ss -Htln sport = :8124"))
    text = owner.play(str(tmp_path / "gateway.yml"), "-e", "spark_api_port=8124", fails=True).text
    assert "cannot listen on port 8124" in text
    assert locked(lab, owner) == []


def a_tag_runs_its_part(owner):
    before = owner.invocations()
    assert "The tags select gateway." in owner.play("site.yml", "--tags", "gateway").text
    assert (owner.port(), owner.invocations()) == (8000, before)


def no_part_runs_without_what_it_needs(lab, owner):
    before = owner.invocations()
    text = owner.play("site.yml", "--tags", "service", fails=True).text
    assert "The tags leave out 'release', and it has yet to be staged on spark1, spark2" in text
    assert owner.invocations() == before
    with owner.trying(spark_extra_packages=["lab-extra==1.0.0"], spark_vllm_args={"max-num-seqs": 3}):
        owner.play("site.yml", "--tags", "service")
    assert "--max-num-seqs=3" in owner.sh("spark1", "ps -u gb10 -ww -o args")
    assert "Paris" in owner.ask()
    assert locked(lab, owner) == []


def test_an_owner_uses_the_roles_and_a_tag(lab, owner):
    cable_other_ports(lab)
    the_roles_alone_make_a_cluster_over_different_ports(lab, owner)
    a_tag_runs_its_part(owner)


@pytest.mark.rare
def test_check_mode_a_failing_role_and_tags_that_need_others(lab, owner, tmp_path):
    cable_other_ports(lab)
    check_mode_on_bare_nodes_shows_the_fabric_and_changes_nothing(lab, owner)
    the_roles_alone_make_a_cluster_over_different_ports(lab, owner)
    a_role_that_fails_gives_the_lock_back(lab, owner, tmp_path)
    no_part_runs_without_what_it_needs(lab, owner)


@pytest.mark.rare
@pytest.mark.starts_from(Bare(1))
def test_one_node_serves_a_folder_from_a_windows_ini_inventory(lab, owner):
    files = "config.json model.safetensors.index.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors"
    fetch = f"curl -sSfLO {lab.mirror.url}/lab/tiny-chat/resolve/main/$f"
    owner.sh(
        "spark1",
        f"set -e; mkdir -m700 '/root/my model'; cd '/root/my model'; "
        f"for f in {files} tokenizer.json tokenizer_config.json; do {fetch}; done",
    )
    kept = ("ansible_user", "ansible_ssh_private_key_file", "ansible_ssh_common_args", "spark_package_index")
    lines = [
        "[spark]",
        f"spark1 ansible_host={lab.address('spark1')} spark_node=1",
        "[spark:vars]",
        *(f"{name}={owner.get(name)}" for name in kept),
        "spark_model=/root/my model/",
        "spark_vllm_version=v0.31.0",
        "spark_nccl_source=wheel",
        "spark_skip_checks=platform,memory",
    ]
    lab.hosts_file.unlink()
    (lab.inventory / "hosts").write_bytes("\r\n".join(lines).encode() + b"\r\n")
    owner.play()
    assert owner.deployment("spark1")["model"]["served_as"] == "my model"
    assert list(owner.deployment("spark1")["units"]) == ["vllm-serve"]
    assert "Paris" in owner.ask()
