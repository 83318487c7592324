"""The memory and processor time that monitoring takes on the head of an idle pair."""

from __future__ import annotations

import argparse
import os
import sys
import time

from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.unit_names import MONITORING

from lab.owner import Owner

from .harness import own_lab, show, verdict

MEGABYTES, PERCENT = 400, 2


def _usage(owner: Owner, unit: str) -> tuple[float, float]:
    """Return a unit's resident megabytes, and its processor seconds with those of the programs that it has run."""
    listing = owner.sh("spark1", "ps -e -o pid=,rss=,unit:60=")
    found = [line.split() for line in listing.splitlines() if line.endswith(f" {unit}.service")]
    stat = owner.sh("spark1", f"cat /proc/{owner.unit_property('spark1', unit, 'MainPID')}/stat")
    ticks = sum(map(int, stat.rpartition(")")[2].split()[11:15]))
    return sum(int(kibibytes) for _, kibibytes, _ in found) * 1024 / 1e6, ticks / os.sysconf("SC_CLK_TCK")


def measure(owner: Owner, seconds: int) -> int:
    before = {unit: _usage(owner, unit)[1] for unit in MONITORING}
    time.sleep(seconds)
    memory = processor = 0.0
    for unit in MONITORING:
        megabytes, used = _usage(owner, unit)
        percent = 100 * (used - before[unit]) / seconds
        show(unit, f"{megabytes:.0f} MB, {percent:.2f}% of a core")
        memory, processor = memory + megabytes, processor + percent
    show("in all", f"{memory:.0f} MB, {processor:.2f}% of a core")
    return verdict(f"under {MEGABYTES} MB and {PERCENT}%", memory < MEGABYTES and processor < PERCENT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["real", "fake"], default="real")
    parser.add_argument("--seconds", type=int, default=120)
    given = parser.parse_args()
    with own_lab("monitoring", engine=given.engine) as owner:
        owner.set(spark_monitoring=True)
        owner.play()
        return measure(owner, given.seconds)


if __name__ == "__main__":
    sys.exit(main())
