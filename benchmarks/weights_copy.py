"""The product's copy of a model between two nodes, against rsync over SSH on the same cable."""

import argparse
import secrets
import statistics
import sys

from lab.owner import Owner

from . import staging
from .harness import own_lab, show, timed, verdict
from .staging import MODELS

TARGET = 2
SOURCE, RECEIVER = "spark1", "spark2"
_OPEN_SHARE = "share.open_(given, given['secret'])"


def _measure(owner: Owner, repeats: int) -> dict[str, list[float]]:
    name, secret = owner.sh(SOURCE, f"ls {MODELS}"), secrets.token_hex(20)
    folder, rsync = f"{MODELS}/{name}", staging.rsync_from(owner, SOURCE, RECEIVER)
    addresses, peers = staging.fabric_addresses(owner, SOURCE), staging.fabric_addresses(owner, RECEIVER)
    step = {"kind": "models", "id": name, "digest": None, "from": {"node": SOURCE, "addresses": addresses}}
    staging.on_node(owner, SOURCE, _OPEN_SHARE, addresses=addresses, peers=peers, secret=secret)
    staging.on_node(owner, RECEIVER, _OPEN_SHARE, addresses=[], peers=[], secret=secret)

    def level() -> None:
        """Empty the target, flush what is pending, and read the source into the page cache."""
        owner.sh(RECEIVER, f"rm -rf {folder} && sync --file-system {MODELS}")
        owner.sh(SOURCE, f"cat {folder}/* > /dev/null")

    times: dict[str, list[float]] = {"copy job": [], "rsync over SSH": [], "rsync over SSH, then flushed": []}
    for _ in range(repeats):
        level()
        times["copy job"].append(staging.model_job(owner, RECEIVER, {"model": step, "description": None}))
        level()
        plain = timed(lambda: owner.sh(RECEIVER, f"{rsync}{folder}/ {folder}/"))
        times["rsync over SSH"].append(plain)
        times["rsync over SSH, then flushed"].append(plain + timed(lambda: owner.sh(RECEIVER, f"sync {folder}/*")))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3, help="turns in each run")
    given = parser.parse_args()
    with own_lab("weights-copy") as owner:
        staging.publish(owner, "lab/random", given.mebibytes, given.shards)
        staging.stage(owner, "lab/random", with_fabric=True)
        times = _measure(owner, given.runs * given.repeats)
    ratios = []
    for run in range(given.runs):
        turns = {label: seconds[run * given.repeats :][: given.repeats] for label, seconds in times.items()}
        for label, seconds in turns.items():
            show(label, f"{statistics.median(seconds):.2f} s (median of {', '.join(f'{s:.2f}' for s in seconds)})")
        ours, plain, flushed = map(statistics.median, turns.values())
        ratios.append(plain / ours)
        show(f"run {run + 1}: rsync over SSH / copy job", f"{plain / ours:.2f}; {flushed / ours:.2f} with its flush")
    return verdict(f">= {TARGET} in each run, without that flush", min(ratios) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
