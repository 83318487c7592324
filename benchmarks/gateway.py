"""What the gateway adds to the first token, how many streams it holds, what uploads and a restart of its router cost,
and whether a conversation stays with its replica. It runs the last release first, on the fake engine.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

from lab.clients import team
from lab.clients.crowd import Request, chat, send, sending
from lab.engines.fake import MODEL
from lab.owner import Owner

from .harness import Version, show, verdict, versions

LIMIT_MS, STREAMS, UPLOADS, UPLOAD_BYTES, LEAST_STAYING = 2, 500, 64, 30 * 10**6, 0.95
_CONVERSATIONS, _TURNS = 24, 8


def added_milliseconds(owner: Owner, samples: int) -> float:
    client = Path(__file__).with_name("gateway_client.py").read_text()
    found = json.loads(owner.lab.exec("spark1", "python3", "-", str(samples), stdin=client).stdout)
    direct, through = (statistics.median(found[name]) for name in ("direct", "gateway"))
    show("  first token, direct and through it", f"{direct:.2f} and {through:.2f} ms: {through - direct:.2f} more")
    return float(through - direct)


def holds_streams(owner: Owner) -> bool:
    answers = send(owner, *[Request(team.key(owner), chat(MODEL, 400))] * STREAMS)
    first_end = min(each.end for each in answers)
    at_once = sum(bool(each.arrivals) and each.arrivals[0] < first_end for each in answers)
    whole = sum(len(each.events) == 401 for each in answers)
    show("  streams open at once, and complete", f"{at_once} and {whole}")
    return at_once == whole == STREAMS


def pause_beside_uploads(owner: Owner) -> float:
    """The uploads name no model that exists, since the fake engine would stall its own stream while it read them."""
    key = team.key(owner)
    uploads = [Request(key, chat("nobody", 1), at=1, padding=UPLOAD_BYTES)] * UPLOADS
    stream, *answers = send(owner, Request(key, chat(MODEL, 3000)), *uploads)
    if {each.status for each in answers} != {404} or max(each.end for each in answers) > stream.end:
        raise SystemExit(f"The uploads got {[(each.status, each.end) for each in answers]}")
    show(f"  longest pause beside {UPLOADS} uploads", f"{stream.longest_pause:.2f} s")
    return stream.longest_pause


def outage(owner: Owner, title: str, command: str) -> tuple[float, bool]:
    """Return the longest time between two answers around a command, and whether a stream has outlasted it."""
    key = team.key(owner)
    with sending(owner, [Request(key, chat(MODEL, 600)), Request(key, chat(MODEL, 1), until=12)]) as answers:
        time.sleep(1)
        owner.sh("spark1", command)
    gap = max(b - a for a, b in pairwise(each.end for each in answers[1:] if each.status == 200 and each.is_whole))
    show(f"  longest gap at {title}", f"{gap:.2f} s; the stream {'lives' if answers[0].is_whole else 'is cut'}")
    return gap, answers[0].is_whole


def staying(owner: Owner) -> float:
    """Return the share of later turns that find their replica."""
    chance, key, requests = random.Random(1), team.key(owner), []
    for number in range(_CONVERSATIONS):
        messages, at = [{"role": "user", "content": f"Question {number}"}], chance.uniform(0, 4)
        for _ in range(_TURNS):
            requests.append(Request(key, chat(MODEL, chance.randint(20, 120), messages=messages), at=at))
            messages = [*messages, {"role": "assistant", "content": "So."}, {"role": "user", "content": "And?"}]
            at += chance.uniform(2, 4)
    hosts = [each.headers["x-lab-node"] for each in send(owner, *requests)]
    later = [hosts[at] == hosts[at - 1] for at in range(len(hosts)) if at % _TURNS]
    show("  later turns that stay", f"{statistics.mean(later):.0%} of {len(later)}; spark1 had {hosts.count('spark1')}")
    return statistics.mean(later)


def measure(version: Version, samples: int) -> bool:
    owner = version.owner
    owner.set(spark_vllm_args={"max-num-seqs": 512})
    version.play()
    show(version.name, "one model")
    met = [added_milliseconds(owner, samples) <= LIMIT_MS, holds_streams(owner)]
    team.publish(owner)
    models = {"chat": team.MODELS["chat"], "embed": team.MODELS["embed"] | {"memory": 0.05}}
    owner.set(spark_model=None, spark_models=models, spark_api_keys={"other": {}})
    version.play()
    show(version.name, "two models and two keys")
    met += [added_milliseconds(owner, samples) <= LIMIT_MS, pause_beside_uploads(owner) < 1]
    gap, lives = outage(owner, "a restart of the router", "systemctl restart gb10-router")
    met += [gap <= 1 and lives, outage(owner, "its crash", "systemctl kill --signal=KILL gb10-router")[0] <= 1]
    team.edit(owner, "chat", nodes_per_replica=1)
    version.play()
    return all([*met, staying(owner) >= LEAST_STAYING])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    samples = parser.parse_args().samples
    *_, met = (measure(version, samples) for version in versions("gateway"))
    return verdict(f"<= {LIMIT_MS} ms, {STREAMS} streams, gaps < 1 s, {LEAST_STAYING:.0%} stay", met)


if __name__ == "__main__":
    sys.exit(main())
