"""Whether one client can stall another, and whether a change refuses requests. It runs the last release first.

Both serve the real engine on one node. The inventory sets nothing about sharing.
"""

from __future__ import annotations

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from lab.clients import team, traffic
from lab.clients.crowd import Request, chat, send
from lab.engines.real import MODEL
from lab.owner import Owner, eventually

from .harness import Version, show, timed, verdict, versions

# Some processors emulate bfloat16, which is several times slower.
_ENGINE = {"dtype": "float32", "max-model-len": 4096, "max-num-batched-tokens": 4096, "max-num-seqs": 8}
_WORDS = "the a one old new red small large house river road stone tree sees finds takes has near under over".split()  # noqa: SIM905
_PROMPT_WORDS, _BATCH, _BATCH_TOKENS, _REPEATS = 2000, 24, 64, 3
_SHARE = 0.45  # two do not fit into one node
Figures = dict[str, float]


def stream_beside_a_long_prompt(owner: Owner) -> Figures:
    key, pauses, prompts = team.key(owner), list[float](), list[float]()
    for seed in range(_REPEATS):
        text = " ".join(random.Random(seed).choices(_WORDS, k=_PROMPT_WORDS))
        stream, prompt = send(owner, Request(key, chat("chat", 150)), Request(key, chat("chat", 1, text), at=1))
        if not prompt.is_whole or stream.end < prompt.end:
            raise SystemExit(f"The stream ended after {stream.end} s, and the prompt got: {prompt}")
        pauses, prompts = [*pauses, stream.longest_pause], [*prompts, prompt.first]
    return {"a stream's longest pause, s": statistics.median(pauses), "the long prompt, s": statistics.median(prompts)}


def newcomer_beside_a_batch(owner: Owner) -> Figures:
    """Measure the batch alone, and then the first tokens of another key beside it."""
    job = Request(team.key(owner, "batch"), chat("chat", _BATCH_TOKENS))
    jobs = [Request(job.key, job.body, until=60)] * _BATCH
    steady = sum(10 < at <= 60 for each in send(owner, *jobs) for at in each.arrivals[1 : _BATCH_TOKENS + 1])
    person = [Request(team.key(owner, "person"), chat("chat", 1, f"Why {n}?"), at=10 + 10 * n) for n in range(5)]
    firsts = [each.first for each in send(owner, *jobs, *person) if each.number >= _BATCH]
    return {"a newcomer's first token, s": statistics.median(firsts), "the batch's tokens a second": steady / 50}


def failures(owner: Owner, change: Callable[[], object]) -> float:
    with traffic.steady(owner, 0, "default", tokens=1, per_second=4) as requests:
        change()
        eventually(lambda: team.call(owner, "/health")[0] == 200, 600)
        time.sleep(3)
    errors = [each["error"] for each in requests if each["error"]]
    longest = max(each["end"] - each["start"] for each in requests)
    show(
        "  requests, and the longest",
        f"{len(requests)}, {longest:.0f} s; {errors[0][:60] if errors else 'none failed'}",
    )
    return len(errors)


def changes(version: Version) -> Figures:
    owner = version.owner
    owner.set(spark_vllm_version="0.32.0")
    found = {"failed in an upgrade": failures(owner, partial(version.play, "upgrade.yml"))}
    found["failed in a restart"] = failures(owner, partial(version.play, "restart.yml", "-e", "spark_confirm=yes"))
    owner.set(spark_serve=["coder"])
    return found | {"failed in a swap": failures(owner, version.play)}


def load_on_request(version: Version) -> float:
    """Return the first token of a model that has to displace another, as a multiple of its bare start."""
    owner, loads, starts = version.owner, [], []
    for name in ("chat", "coder"):
        team.edit(owner, name, on_request=True)
    version.play()

    def first_token(name: str) -> float:
        return send(owner, Request(team.key(owner), chat(name, 1)))[0].first

    for name in ("chat", "coder", "chat"):
        loads.append(first_token(name))
        owner.sh("spark1", f"systemctl stop gb10-watchdog-{name} vllm-serve-{name}")
        engine = f"$(python3 -c \"import json; print(json.load(open('/etc/gb10/deployment-{name}.json'))['engine'])\")"
        ask = f'curl -sf -H "Authorization: Bearer $(cat /etc/gb10/engine-key)" {engine}/v1/completions'
        ask += """ --json '{"prompt": "Hello", "max_tokens": 1}'"""
        start = f"systemctl start vllm-serve-{name}; until {ask}; do sleep 0.25; done"
        starts.append(timed(partial(owner.sh, "spark1", start)))
        owner.sh("spark1", f"systemctl start gb10-watchdog-{name}")
        time.sleep(max(30, loads[-1]) - starts[-1] + 5)  # its least stay
    show("a load on request", ", ".join(f"{each:.1f}" for each in loads) + " s")
    show("a bare start", ", ".join(f"{each:.1f}" for each in starts) + " s")
    return statistics.median(loads) / statistics.median(starts)


def measure(version: Version, parts: list[str]) -> Figures:
    owner, entry = version.owner, {"model": MODEL, "aliases": ["default"], "memory": _SHARE}
    args = {name: value for name, value in owner.get("spark_vllm_args").items() if "memory" not in name} | _ENGINE
    owner.set(spark_model=None, spark_models={"chat": entry, "coder": dict(entry)}, spark_serve=["chat"])
    owner.set(spark_vllm_args=args, spark_api_keys={"batch": {}, "person": {}})
    version.play()
    show(version.name, "")
    found = stream_beside_a_long_prompt(owner) | newcomer_beside_a_batch(owner) if "stalls" in parts else {}
    found |= changes(version) if "changes" in parts else {}
    if "load" in parts and version.name == "now":
        found["a load / a bare start"] = load_on_request(version)
    for name, figure in found.items():
        show(f"  {name}", f"{figure:.3g}")
    return found


_RATIOS = {  # the least and the most, as multiples of the last release's figure
    "a stream's longest pause, s": (0, 0.25),
    "the long prompt, s": (0, 1.15),
    "a newcomer's first token, s": (0, 0.1),
    "the batch's tokens a second": (0.85, float("inf")),
}


def main() -> int:
    parser, every = argparse.ArgumentParser(description=__doc__), ["stalls", "changes", "load"]
    parser.add_argument("--parts", nargs="+", choices=every, default=every)
    parts = parser.parse_args().parts
    then, now = (measure(version, parts) for version in versions("sharing", 1, "real"))
    met = [figure <= (1.15 if "load" in name else 0) for name, figure in now.items() if name not in _RATIOS]
    for name in filter(now.__contains__, _RATIOS):
        show(f"{name.removesuffix(', s')} / then", f"{(ratio := now[name] / then[name]):.3f}")
        met.append(_RATIOS[name][0] <= ratio <= _RATIOS[name][1])
    return verdict("0.25, 1.15, 0.1, 0.85, no failure, 1.15", all(met))


if __name__ == "__main__":
    sys.exit(main())
