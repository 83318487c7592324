"""How long clients wait during an upgrade of one replica, against a bare restart of the same units."""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lab.owner import Owner, eventually

from .harness import own_lab, show, verdict

LIMIT = 1.15
# Asks for one token again and again, and prints the longest time without one when its input ends.
_CLIENT = """
import json, select, sys, time, urllib.request
key, body = open("/etc/gb10/api-key").read(), {"model": sys.argv[1], "prompt": "Hello", "max_tokens": 1}
headers = {"Authorization": "Bearer " + key, "Content-Type": "application/json"}
request = urllib.request.Request("http://127.0.0.1:8000/v1/completions", json.dumps(body).encode(), headers)
last, longest, ending = None, 0, False
while True:
    ending = ending or bool(select.select([sys.stdin], [], [], 0.25)[0])
    try:
        urllib.request.urlopen(request, timeout=600).read()
    except OSError:
        time.sleep(0.25 * ending)
        continue
    if last is None:
        print("running", flush=True)
    longest, last = max(longest, time.monotonic() - (last or time.monotonic())), time.monotonic()
    if ending:
        break
print(json.dumps(longest))
"""


def longest_gap(owner: Owner, action: Callable[[], object]) -> float:
    command = owner.lab.command("spark1", "python3", "-c", _CLIENT, owner.get("spark_model"))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        assert client.stdout is not None
        client.stdout.readline()
        try:
            action()
        finally:
            output = client.communicate("")[0]
    return float(json.loads(output))


def bare_restart(owner: Owner) -> None:
    """Stop the units of both nodes at once, then start them at once."""
    units = {node: " ".join(owner.deployment(node)["units"]) for node in owner.lab.nodes}
    with ThreadPoolExecutor() as pool:
        for verb in ("stop", "start"):
            list(pool.map(owner.sh, units, [f"systemctl {verb} {names}" for names in units.values()]))


def _require(owner: Owner, version: str) -> None:
    eventually(lambda: "Paris" in owner.ask(seconds=120), 600)
    if owner.versions() != {version}:
        raise SystemExit(f"{version} should serve, and the nodes have {owner.versions()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["real", "fake"], default="real")
    parser.add_argument("--start", type=int, default=60, help="seconds that the fake engine takes to load")
    parser.add_argument("--restarts", type=int, default=3, help="bare restarts, of which the median counts")
    given = parser.parse_args()
    with own_lab("downtime", engine=given.engine) as owner:
        if given.engine == "fake":
            owner.set(spark_env={"FAKE_VLLM_START_SECONDS": given.start})
        owner.play()
        owner.set(spark_vllm_version="0.32.0")
        said: list[str] = []
        upgrade = longest_gap(owner, lambda: said.append(owner.play("upgrade.yml").output))
        _require(owner, "0.32.0")
        restarts = []
        for _ in range(given.restarts):
            restarts.append(longest_gap(owner, lambda: bare_restart(owner)))
            _require(owner, "0.32.0")
        owner.lab.mirror.offline()
        rollback = longest_gap(owner, lambda: said.append(owner.play("rollback.yml").output))
        _require(owner, "0.31.0")
    print("\n".join(re.findall(r"^(?:Before|After|Speed|Downtime):.*", "".join(said), re.MULTILINE)))
    restart = statistics.median(restarts)
    show("bare restart of 0.32.0", f"{restart:.1f} s, of {', '.join(f'{each:.1f}' for each in restarts)}")
    show("upgrade from 0.31.0 to 0.32.0", f"{upgrade:.1f} s")
    show("rollback to 0.31.0", f"{rollback:.1f} s")
    show("upgrade / bare restart", f"{upgrade / restart:.2f}")
    return verdict(f"at most {LIMIT}", upgrade / restart <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
