"""The product's copy of a model between two nodes, against rsync over SSH on the same cable."""

from __future__ import annotations

import argparse
import json
import secrets
import statistics
import sys
import time
from pathlib import Path

from lab.image import LOGIN
from lab.owner import Owner

from .harness import own_lab, show, verdict

TARGET = 2
SOURCE, RECEIVER = "spark1", "spark2"
MODELS = "/var/lib/gb10/models"
ORIGINAL = "/srv/weights"
CONFIG = {"model_type": "llama", "num_attention_heads": 8, "num_hidden_layers": 8, "hidden_size": 512}

# These run on a node and call the installed gb10-node as the roles' modules do.
_PRELUDE = """
import json, sys, time
sys.path.insert(0, "/opt/gb10/bin/gb10-node")
from gb10_node import jobs, share
given = json.load(sys.stdin)
"""
_OPEN_SHARE = "share.open_(given, given['secret'])"
_COPY = """
started = time.monotonic()
jobs.start("model", given, {})
while jobs.status("model")["state"] == "running" and time.monotonic() - started < 900:
    time.sleep(0.02)
print(time.monotonic() - started)
sys.exit(None if jobs.status("model")["state"] == "done" else str(jobs.outcome("model")))
"""


def _on_node(owner: Owner, node: str, code: str, **given: object) -> str:
    return owner.lab.exec(node, "python3", "-c", _PRELUDE + code, stdin=json.dumps(given)).stdout


def _timed(owner: Owner, script: str) -> float:
    started = time.monotonic()
    owner.sh(RECEIVER, script)
    return time.monotonic() - started


def _fabric_addresses(owner: Owner, node: str) -> list[str]:
    links = json.loads(owner.sh(node, "ip -4 -json address"))
    return sorted(entry["local"] for link in links if link["mtu"] == 9000 for entry in link["addr_info"])


def _stage(owner: Owner, mebibytes: int, shards: int) -> str:
    """Set up the fabric and a model of random bytes with the roles, and return the name of the model's folder."""
    owner.sh(SOURCE, f"mkdir {ORIGINAL} && echo '{json.dumps(CONFIG)}' > {ORIGINAL}/config.json")
    for shard in range(shards):
        owner.sh(SOURCE, f"head -c {mebibytes // shards}M /dev/urandom > {ORIGINAL}/model-{shard}.safetensors")
    owner.set(spark_model=ORIGINAL)
    owner.play(str(Path(__file__).with_name("playbooks") / "stage_model.yml"))
    owner.sh(SOURCE, f"rm -r {ORIGINAL}")
    return owner.sh(SOURCE, f"ls {MODELS}")


def _allow_ssh(owner: Owner, address: str) -> None:
    key = owner.sh(RECEIVER, "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/id_ed25519.pub")
    owner.sh(SOURCE, f"echo '{key}' >> /home/{LOGIN}/.ssh/authorized_keys")
    owner.sh(RECEIVER, f"ssh -o StrictHostKeyChecking=accept-new {LOGIN}@{address} true")


def _measure(owner: Owner, name: str, repeats: int) -> dict[str, list[float]]:
    folder, secret = f"{MODELS}/{name}", secrets.token_hex(20)
    addresses, peers = _fabric_addresses(owner, SOURCE), _fabric_addresses(owner, RECEIVER)
    step = {"kind": "models", "id": name, "digest": None, "from": {"node": SOURCE, "addresses": addresses}}
    _allow_ssh(owner, addresses[0])
    _on_node(owner, SOURCE, _OPEN_SHARE, addresses=addresses, peers=peers, secret=secret)
    _on_node(owner, RECEIVER, _OPEN_SHARE, addresses=[], peers=[], secret=secret)

    def level() -> None:
        """An empty target, no writes pending, and the source in the page cache."""
        owner.sh(RECEIVER, f"rm -rf {folder} && sync --file-system {MODELS}")
        owner.sh(SOURCE, f"cat {folder}/* > /dev/null")

    times: dict[str, list[float]] = {"copy job": [], "rsync over SSH": [], "rsync over SSH, then flushed": []}
    for _ in range(repeats):
        level()
        times["copy job"].append(float(_on_node(owner, RECEIVER, _COPY, model=step)))
        level()
        plain = _timed(owner, f"rsync -a {LOGIN}@{addresses[0]}:{folder}/ {folder}/")
        times["rsync over SSH"].append(plain)
        times["rsync over SSH, then flushed"].append(plain + _timed(owner, f"sync {folder}/*"))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with own_lab("weights-copy") as owner:
        times = _measure(owner, _stage(owner, given.mebibytes, given.shards), given.repeats)
    for label, seconds in times.items():
        show(label, f"{statistics.median(seconds):.2f} s (median of {', '.join(f'{each:.2f}' for each in seconds)})")
    ours, plain, flushed = map(statistics.median, times.values())
    show("rsync over SSH / copy job", f"{plain / ours:.2f}")
    show("the same, with rsync's files flushed too", f"{flushed / ours:.2f}")
    return verdict(f">= {TARGET} without that flush", plain / ours >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
