"""Seconds from a power cut of the node that has spark_api_address until the other replica answers there."""

from __future__ import annotations

import argparse
import sys

from lab.clients import floating
from lab.situations.mishaps import await_serving

from .harness import own_lab, show, verdict

TARGET = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4, help="the nodes take turns")
    given, outages = parser.parse_args(), []
    with own_lab("failover") as owner:
        owner.set(spark_nodes_per_replica=1, spark_api_address=floating.ADDRESS)
        owner.play()
        model = owner.deployment("spark1")["model"]["served_as"]
        for _ in range(given.repeats):
            (holder,) = floating.holders(owner)
            outages.append(floating.outage(owner, model))
            show(f"power cut of {holder}", f"{outages[-1]:.1f} s")
            owner.lab.poweron(holder)
            await_serving(owner)
    return verdict(f"each within {TARGET} s", max(outages) <= TARGET)


if __name__ == "__main__":
    sys.exit(main())
