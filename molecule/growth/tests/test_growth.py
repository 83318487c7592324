import time

ADDRESSES = "for half in enp1s0f0np0 enP2p1s0f0np0; do ip -4 -o address show $half | awk '{print $4}'; done"
PAIR = {"spark1": "192.168.100.10/24\n192.168.101.10/24", "spark2": "192.168.100.11/24\n192.168.101.11/24"}


def argv(owner, node="spark1"):
    return owner.deployment(node)["units"]["vllm-serve"]["argv"]


def moments(owner, since, words):
    journal = owner.sh("spark1", f"journalctl -u vllm-serve --since @{since} -o short-unix")
    return [float(line.split()[0]) for line in journal.splitlines() if words in line]


def written(owner, node, files):
    return [float(moment) for moment in owner.sh(node, f"stat -c %.6Y {files}").split()]


def test_a_third_node_stages_from_its_peers_while_the_pair_serves(lab, owner):
    assert "--pipeline-parallel-size=2" in argv(owner)
    lab.add()
    lab.mirror.offline()
    since = time.time()
    text = owner.play().text
    assert "it will pause for one restart" in text
    assert ") on spark1, spark2 After: " in text
    (stopped,) = moments(owner, since, "Stopping vllm-serve")
    (started,) = moments(owner, since, "Starting vllm-serve from")
    receipts = "/var/lib/gb10/models/*/gb10-receipt.json /opt/gb10/nccl/*/gb10-receipt.json /opt/gb10/current/*.json"
    assert max(written(owner, "spark3", receipts)) < stopped
    for node in PAIR:
        assert stopped < written(owner, node, "/etc/netplan/70-gb10-fabric.yaml")[0] < started
    assert "Compiling" not in owner.sh("spark3", "cat /var/log/gb10/nccl.log")
    assert "--tensor-parallel-size=3" in argv(owner)
    assert "Paris" in owner.ask()
    assert {node: owner.sh(node, ADDRESSES) for node in PAIR} == PAIR
    assert "enp1s0f1np1" in owner.sh("spark1", "cat /etc/netplan/70-gb10-fabric.yaml")
    assert owner.deployment("spark3")["units"]["ray-worker"]["env"]["VLLM_HOST_IP"] == lab.address("spark3")


def test_the_native_executor_leaves_nothing_of_ray(lab, owner):
    owner.set(spark_executor="native")
    owner.play()
    assert "Paris" in owner.ask()
    assert "--headless" in argv(owner, "spark3")
    for node in lab.nodes:
        assert "/ray " not in owner.sh(node, "ps -u gb10 -ww -o args")
        assert owner.sh(node, "systemctl list-unit-files --no-legend 'ray-*'", check=False) == ""


def test_removing_the_third_leaves_the_first_pair_on_ray(owner):
    owner.set(spark_executor=None)
    owner.play("remove_node.yml", "-e", "spark_remove=spark3", "-e", "spark_confirm=spark3")
    assert "--pipeline-parallel-size=2" in argv(owner)
    assert "Paris" in owner.ask()
    assert {node: owner.sh(node, ADDRESSES) for node in PAIR} == PAIR
    assert owner.sh("spark2", "systemctl list-unit-files --no-legend 'vllm-*'", check=False) == ""
    for node, expected in (("spark1", 2), ("spark2", 2), ("spark3", 0)):
        assert owner.sh(node, "ip -4 -o address").count("inet 192.168.") == expected
