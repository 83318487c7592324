"""format-1/ holds files as the first release wrote them, on a lab head and its controller. Never edit them."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from gb10.cli import main

HERE = Path(__file__).parent


def test_a_nodes_files_open():
    read = [sys.executable, HERE / "read_node.py", HERE / "format-1/node"]
    assert json.loads(subprocess.run(read, stdout=subprocess.PIPE, check=True).stdout) == {
        "units": ["ray-head", "vllm-serve"],
        "credentials": {
            "api_key": "sample-api-key",
            "engine_key": "sample-engine-key",
            "ray_token": "sample-ray-token",
            "env": {},
        },
        "accepted": [True, True, 84],
        "unit files": ["ray-head", "vllm-serve"],
        "release": "2.30.7",
        "lock": "0.31.0",
        "sealed": {
            "models": ["2a0bb88e3ad0"],
            "packages": ["ebdaa1017248"],
            "sources": ["7af8b28a5b72"],
            "images": [],
            "nccl": ["529cf23ba8b6"],
        },
        "commit": "6e23186cbf770a2b16f2846f9939517857713c6f",
        "gateway": [{"port": 8000, "tls": False}, {"spark1": "192.168.100.10:8871"}],
        "watched": [True, 0],
        "backup": {"/etc/netplan/40-cx7.yaml": [0o640, "network:"]},
    }


def test_an_inventory_from_init_keeps_its_head_model_and_addresses():
    done = CliRunner().invoke(main, ["plan", "-i", str(HERE / "format-1/inventory"), "--json"], catch_exceptions=False)
    made = json.loads(done.stdout)
    assert (made["head"], made["model"]) == ("spark1", "Qwen/Qwen3-8B")
    assert made["nodes"]["spark2"]["addresses"] == ["192.168.100.11/24", "192.168.101.11/24"]
