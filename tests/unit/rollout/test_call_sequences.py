"""The calls that each kind of change makes, compared with golden/calls. GB10_UPDATE_GOLDEN=1 renews the files."""

import os
from pathlib import Path

import pytest
from call_log import as_text
from simulated import Cluster, Entry

GOLDEN = Path(__file__).parents[1] / "golden/calls"
PAIR = ["spark1", "spark2"]
EMBED = Entry("1", nodes=("spark2",), memory=0.1)


@pytest.fixture(scope="module")
def sequences(folder):
    found = {}

    def record(name, _=None):
        found[name] = as_text(cluster.calls)

    cluster = Cluster(2, folder)
    for name, version in {"install": "1", "no-change": "1", "upgrade": "2", "return": "bad", "rollback": None}.items():
        record(name, cluster.run(version))
    record("reboot", cluster.maintain("reboot", [PAIR]))
    for rank in cluster.nodes.values():
        rank.enabled = False
    record("start", cluster.maintain("start", [PAIR]))
    resting = Entry("1", serves=False)
    record("team", cluster.up({"chat": Entry("1"), "coder": resting, "embed": EMBED}))
    record("failed-swap", cluster.up({"chat": resting, "coder": Entry("bad"), "embed": EMBED}))
    record("swap", cluster.up({"chat": resting, "coder": Entry("1"), "embed": EMBED}))
    idle = Entry("1", nodes=EMBED.nodes, memory=0.1, serves=False)
    record("stop", cluster.up({"chat": resting, "coder": Entry("1"), "embed": idle}))
    record("retire", cluster.up({"chat": resting, "coder": Entry("1")}))
    cluster = Cluster(4, folder)
    cluster.run("1", 2)
    record("replicas", cluster.run("2", 2))
    if os.environ.get("GB10_UPDATE_GOLDEN"):
        for name, text in found.items():
            (GOLDEN / f"{name}.txt").write_text(text)
    return found


@pytest.mark.parametrize("name", sorted(path.stem for path in GOLDEN.iterdir()))
def test_a_change_makes_the_calls_of_its_golden_file(sequences, name):
    assert sequences[name] == (GOLDEN / f"{name}.txt").read_text()
