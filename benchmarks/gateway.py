"""What the gateway adds to the time to first token, and how many streams it holds at once."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from pathlib import Path

from lab import Lab
from lab.clients import team

from .harness import own_lab, show, verdict

LIMIT_MS = 2
STREAMS = 256


def measure(lab: Lab, samples: int) -> int:
    client = Path(__file__).with_name("gateway_client.py").read_text()
    found = json.loads(lab.exec("spark1", "python3", "-", str(samples), str(STREAMS), stdin=client).stdout)
    direct, through = (statistics.median(found[name]) for name in ("direct", "gateway"))
    show(f"first token, direct (median of {samples})", f"{direct:.2f} ms")
    show(f"first token, gateway (median of {samples})", f"{through:.2f} ms")
    show("added by the gateway", f"{through - direct:.2f} ms")
    show("gateway / direct", f"{through / direct:.2f}")
    show("streams open at once, each with a token", found["at_once"])
    show("streams complete", found["complete"])
    met = through - direct <= LIMIT_MS and found["at_once"] == found["complete"] == STREAMS
    return verdict(f"adds <= {LIMIT_MS} ms, holds {STREAMS} streams", met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--router", action="store_true", help="serve two more models, so that requests are routed")
    given = parser.parse_args()
    with own_lab("gateway") as owner:
        owner.play()
        if given.router:
            team.publish(owner)
            small = {name: team.MODELS[name] | {"memory": 0.05} for name in ("embed", "rerank")}
            owner.set(spark_model=None, spark_models={"chat": team.MODELS["chat"], **small})
            owner.play()
        return measure(owner.lab, given.samples)


if __name__ == "__main__":
    sys.exit(main())
