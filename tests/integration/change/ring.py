"""A pair that has grown into a ring of three, and a team on that ring. Each is made once in a test run."""

import time

from lab.clients import team
from lab.clients.floating import ADDRESS
from lab.owner import eventually
from lab.starts import PAIR, Copied, Made

PAIRS_ADDRESSES = {
    "spark1": "enp1s0f0np0 192.168.100.10/24\nenP2p1s0f0np0 192.168.101.10/24",
    "spark2": "enp1s0f1np1 192.168.100.11/24\nenP2p1s0f1np1 192.168.101.11/24",
}


def argv(owner, node="spark1"):
    return owner.deployment(node)["units"]["vllm-serve"]["argv"]


def moments(owner, since, words):
    journal = owner.sh("spark1", f"journalctl -u vllm-serve --since @{since} -o short-unix")
    return [float(line.split()[0]) for line in journal.splitlines() if words in line]


def written(owner, node, files):
    return [float(moment) for moment in owner.sh(node, f"stat -c %.6Y {files}").split()]


def grow(owner):
    """Add a third node, which has to stage from its peers while the pair serves."""
    lab = owner.lab
    assert "--pipeline-parallel-size=2" in argv(owner)
    lab.add()
    lab.mirror.offline()
    since = time.time()
    text = owner.play().text
    assert "it will pause for one restart" in text
    assert f"In your router, reserve {lab.address('spark1')} for spark1, " in text
    assert ") on spark1, spark2 After: " in text
    (stopped,) = moments(owner, since, "Stopping vllm-serve")
    (started,) = moments(owner, since, "Starting vllm-serve from")
    receipts = "/var/lib/gb10/models/*/gb10-receipt.json /opt/gb10/nccl/*/gb10-receipt.json /opt/gb10/current/*.json"
    assert max(written(owner, "spark3", receipts)) < stopped
    for node in PAIRS_ADDRESSES:
        assert stopped < written(owner, node, "/etc/netplan/70-gb10-fabric.yaml")[0] < started


RING = Copied("ring", Made(PAIR, grow))

NODES = {"chat": ["spark1", "spark2"], "coder": ["spark1", "spark2"], "embed": ["spark3"], "rerank": ["spark3"]}


def found_team(owner):
    """Give the ring a floating address, two models for the first two nodes, and two for the third."""
    owner.lab.mirror.offline(False)
    team.publish(owner)
    models = {name: team.MODELS[name] | {"nodes": nodes} for name, nodes in NODES.items()}
    owner.set(spark_model=None, spark_models=models, spark_serve=["chat", "embed"])
    owner.set(spark_api_keys=team.KEYS, spark_api_address=ADDRESS)
    owner.play()


def await_team(owner):
    eventually(lambda: [team.status_of(owner, name) for name in ("chat", "embed")] == [200, 200], 180)


TRIO = Made(Copied("trio", Made(RING, found_team)), await_team)
