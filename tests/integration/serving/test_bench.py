import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lab.owner import ROOT


@pytest.mark.leaves_as_found
def test_bench_measures_the_cluster_and_records_what_serves(lab, owner, tmp_path):
    saved, page = tmp_path / "result.json", tmp_path / "result.html"
    bench = [Path(sys.executable).with_name("gb10"), "bench", "-i", lab.inventory, "--quick", "--answer-tokens=16"]
    done = subprocess.run(
        lab.on_lan(*bench, "--output", saved, "--html", page, "--json"),
        cwd=ROOT,
        env={name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "MOLECULE_"))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    result, deployment = json.loads(done.stdout), owner.deployment("spark1")
    server = result["server"]
    assert (server["release"], server["vllm"]) == (deployment["release"], deployment["version"])
    assert (server["model"], server["nodes"]) == (deployment["model"]["served_as"], list(lab.nodes))
    assert any(word.startswith("--tensor-parallel-size=") for word in server["arguments"])
    assert [(level["concurrency"], level["tokens"]) for level in result["speed"]] == [(1, 64), (4, 256)]
    assert all(level["tokens_per_second"] > 0 for level in result["speed"])
    # The fake engine babbles until its limit.
    assert [task["status"] for task in result["tasks"]] == ["cut off"] * 10
    assert owner.sh("spark1", "cat /etc/gb10/api-key") not in done.stdout + saved.read_text() + page.read_text()
