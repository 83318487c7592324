"""From a model's id to verified weights on every node, with a capped uplink, against the download alone."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.clients import hub_client
from lab.owner import Owner

from . import staging
from .harness import own_lab, show, timed, verdict
from .staging import MODELS

LIMIT = 1.1
MODEL = "lab/random"


def _ours(owner: Owner) -> tuple[float, float, float]:
    """Return the seconds from the playbook's start to the download's first and last byte, and to the last receipt."""
    started = time.time()
    staging.stage(owner, MODEL)
    sealed = max(float(owner.sh(node, f"stat -c %.3Y {MODELS}/*/gb10-receipt.json")) for node in owner.lab.nodes)
    requests = owner.lab.mirror.requests(r"\.safetensors$")
    first, last = min(each.time for each in requests), max(each.time + each.seconds for each in requests)
    return first - started, last - started, sealed - started


def _rsync(owner: Owner) -> float:
    """Time a copy of the head's weights to all other nodes at once."""
    head, *others = owner.lab.nodes
    commands = [f"{staging.rsync_from(owner, head, node)}{MODELS}/ /srv/copy/" for node in others]
    with ThreadPoolExecutor(len(others)) as pool:
        return timed(lambda: list(pool.map(owner.sh, others, commands)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--mebibytes", type=int, default=1024)
    parser.add_argument("--shards", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=300, help="that the uplink needs for the model")
    given, alone, ratios = parser.parse_args(), 0.0, []
    for nodes in given.nodes:
        with own_lab("spread", nodes, "switch" if nodes > 2 else None) as owner, tempfile.TemporaryDirectory() as home:
            staging.publish(owner, MODEL, given.mebibytes, given.shards)
            owner.play(str(staging.PLAYBOOKS / "fabric.yml"))
            owner.lab.mirror.cap_uplink(given.mebibytes * 2**20 / given.seconds)
            first, last, ours = _ours(owner)
            alone = alone or timed(lambda: hub_client.hf_download(owner.lab, MODEL, Path(home), xet=False))
            copied = alone + _rsync(owner)
        ratios.append(ours / alone)
        show(f"{nodes} nodes", f"{ours:.1f} s: {first:.1f} s before the download, and {ours - last:.1f} s after it")
        show("  hf download, and with rsync after it", f"{alone:.1f} s, and {copied:.1f} s")
        show("  time / the download alone", f"{ours / alone:.2f}")
    return verdict(f"<= {LIMIT}", max(ratios) <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
