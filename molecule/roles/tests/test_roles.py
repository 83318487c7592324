FOOTPRINT = "find /etc /opt /var/lib /var/cache -xdev -type f -newer /tmp/mark; id gb10; ip -4 -o address"


def test_check_mode_on_bare_nodes_shows_the_fabric_and_changes_nothing(lab, owner):
    lab.cable("spark1:1", "spark2:0")
    before = {node: owner.sh(node, f"touch /tmp/mark; {FOOTPRINT}") for node in lab.nodes}
    preview = owner.play("site.yml", "--check", "--diff")
    assert "+    enP2p1s0f1np1:" in preview.output
    assert preview.changed > 0
    assert "No release is installed" in owner.play("check.yml", "-e", "spark_check_bandwidth=false").text
    assert {node: owner.sh(node, FOOTPRINT) for node in lab.nodes} == before


def test_the_roles_alone_make_a_cluster_over_different_ports(owner):
    owner.play("molecule/roles/own.yml")
    assert "192.168.100.10/24" in owner.sh("spark1", "ip address show enp1s0f1np1")
    assert "lab-extra==1.0.0" in owner.sh("spark2", "cat /opt/gb10/current/requirements.txt")
    assert owner.port() == 8123
    assert "Paris" in owner.ask()


def test_one_node_serves_a_folder_from_a_windows_ini_inventory(lab, owner):
    lab.up(nodes=1, engine="fake")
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
