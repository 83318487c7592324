"""The product's download against `hf download`, from a mirror that caps each connection; and of a cached model."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from lab.clients import hub_client
from lab.image import LOGIN
from lab.owner import Owner

from . import staging
from .harness import own_lab, show, timed, verdict
from .staging import MODELS

NODE = "spark1"
TARGETS = {1: 3, 4: 1}  # by the number of shards


def _ratio(owner: Owner, name: str, rate: float, home: Path) -> float:
    """Time both clients. The role's first, untimed run leaves the description that the job starts from."""
    staging.stage(owner, name)
    model = json.loads(owner.sh(NODE, f"cat {MODELS}/*/gb10-model.json && rm -r {MODELS}/* && sync -f {MODELS}"))
    owner.lab.mirror.throttle(r"\.safetensors$", rate=rate)
    step = {"kind": "models", "id": model["id"], "from": None}
    ours = staging.model_job(owner, NODE, {"model": step, "description": model})
    owner.sh(NODE, f"rm -r {MODELS}/* && sync -f {MODELS}")
    theirs = timed(lambda: hub_client.hf_download(owner.lab, name, home, xet=False))
    owner.lab.mirror.reset()
    show(name, f"{ours:.1f} s, and hf download {theirs:.1f} s: {theirs / ours:.2f} times as fast")
    return theirs / ours


def _bytes_when_cached(owner: Owner, name: str, home: Path) -> int:
    hub_client.install_cache(owner.lab, home, NODE, LOGIN)
    owner.lab.mirror.clear_log()
    staging.stage(owner, name)
    return sum(request.bytes for request in owner.lab.mirror.requests(r"\.safetensors$"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    parser.add_argument("--rate", type=float, default=40, help="megabytes a second on each connection")
    given, met = parser.parse_args(), True
    with own_lab("download", nodes=1) as owner, tempfile.TemporaryDirectory() as home:
        for shards, target in TARGETS.items():
            shutil.rmtree(Path(home, "hub"), ignore_errors=True)
            staging.publish(owner, name := f"lab/shards-{shards}", given.mebibytes, shards)
            met &= _ratio(owner, name, given.rate * 1e6, Path(home)) >= target
        outside = _bytes_when_cached(owner, name, Path(home))
    show("bytes of weights from outside, when cached", outside)
    return verdict(">= 3 for one file, >= 1 for four, 0 bytes", met and not outside)


if __name__ == "__main__":
    sys.exit(main())
