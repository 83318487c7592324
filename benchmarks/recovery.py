"""Seconds from a fault until the restart begins and until the first token, against a bare restart of the same units."""

from __future__ import annotations

import argparse
import sys
import time

from lab.owner import Owner, eventually
from lab.situations.mishaps import FAULTS, await_state, watchdog

from .downtime import bare_restart
from .harness import own_lab, show, verdict

PATIENCE = 60


def _await_token(owner: Owner) -> float:
    eventually(lambda: "Paris" in owner.ask(seconds=2), 600)
    return time.time()


def _forget_strikes(owner: Owner) -> None:
    """So that no fault pays the back-off of the one before."""
    owner.sh("spark1", "systemctl stop gb10-watchdog; rm /run/gb10-watchdog/memory.json /var/lib/gb10/watchdog.json")
    owner.sh("spark1", "systemctl start gb10-watchdog")
    eventually(lambda: owner.existing("spark1", "/var/lib/gb10/watchdog.json"))
    await_state(owner, "serving")


def _measure(owner: Owner, fault: str) -> tuple[float, float]:
    _forget_strikes(owner)
    _await_token(owner)
    since = time.time()
    FAULTS[fault](owner)
    begun = eventually(lambda: watchdog(owner)["last_restart"], 3 * PATIENCE)["time"]
    await_state(owner, "loading")
    return begun - since, _await_token(owner) - since


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=5, help="seconds that the fake engine takes to load")
    given, slowest = parser.parse_args(), 0.0
    with own_lab("recovery") as owner:
        for executor in ("ray", "native"):
            owner.set(spark_executor=executor, spark_env={"FAKE_VLLM_START_SECONDS": given.start})
            owner.play()
            since = time.time()
            bare_restart(owner)
            bare = _await_token(owner) - since
            show(f"{executor}, bare restart", f"{bare:.1f} s")
            for fault in FAULTS:
                if executor == "ray" or "Ray" not in fault:
                    begun, token = _measure(owner, fault)
                    slowest = max(slowest, begun)
                    figures = f"begun after {begun:.1f} s, token after {token:.1f} s, {token / bare:.1f} bare restarts"
                    show(f"{executor}, {fault}", figures)
    return verdict(f"each begun within {PATIENCE} s", slowest <= PATIENCE)


if __name__ == "__main__":
    sys.exit(main())
