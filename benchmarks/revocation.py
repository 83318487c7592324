"""The time from `gb10 up` to a revoked key's first 401, beside a run with nothing to change. Also with a node off."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time

from lab.clients import team
from lab.owner import Owner

from .harness import own_lab, show, timed, verdict

LIMIT, LIMIT_WITH_A_NODE_OFF = 1, 2
_UNTIL_REFUSED = (
    'read -r header; until [ "$(curl --silent -o /dev/null -w "%{http_code}" --header "$header" "$0")" = 401 ]; '
    "do sleep 0.05; done"
)


def _until_refused(owner: Owner, name: str) -> float:
    """Delete a key's line, start `gb10 up`, and return the seconds until a client on the LAN gets 401."""
    lab, header = owner.lab, f"Authorization: Bearer {team.key(owner, name)}"
    if team.call(owner, "/v1/models", header=header)[0] != 200:
        raise RuntimeError(f"the key {name} does not work before it is revoked")
    owner.set(spark_api_keys={each: {} for each in owner.get("spark_api_keys") if each != name})
    started, run = time.monotonic(), owner.start("gb10", "up", "-i", str(lab.inventory))
    client = lab.command("lan", "sh", "-c", _UNTIL_REFUSED, f"http://{lab.address('spark1')}:8000/v1/models")
    subprocess.run(client, input=f"{header}\n", text=True, check=True, timeout=120)
    seconds = time.monotonic() - started
    owner.finish(run, fails=not all(map(lab.is_powered, lab.nodes)))
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--keys", type=int, default=12, help="more than twice --repeats")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    names = [f"key{number}" for number in range(arguments.keys)]
    with own_lab("revocation", arguments.nodes) as owner:
        owner.set(spark_nodes_per_replica=1, spark_api_keys={name: {} for name in names})
        owner.play()
        turns = [
            (timed(lambda: owner.gb10("up")), _until_refused(owner, names.pop())) for _ in range(arguments.repeats)
        ]
        owner.lab.poweroff(owner.lab.nodes[-1], hard=True)
        with_one_off = statistics.median(_until_refused(owner, names.pop()) for _ in range(arguments.repeats))
    no_change, with_all = map(statistics.median, zip(*turns, strict=True))
    show("gb10 up with nothing to change", f"{no_change:.1f} s")
    show("to the first 401", f"{with_all:.1f} s, {with_all / no_change:.2f} of that")
    show("to the first 401, with a node off", f"{with_one_off:.1f} s, {with_one_off / no_change:.2f} of that")
    met = with_all <= LIMIT * no_change and with_one_off <= LIMIT_WITH_A_NODE_OFF * no_change
    return verdict(f"<= {LIMIT}, and <= {LIMIT_WITH_A_NODE_OFF} with a node off", met)


if __name__ == "__main__":
    sys.exit(main())
