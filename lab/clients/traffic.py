"""Steady streaming load from the official OpenAI client, sent from the lab's LAN.

The client runs in a process of its own, in the LAN's network namespace, until its input ends. It never retries.
"""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from lab.owner import ROOT, Owner

TOKENS = 60


@contextmanager
def steady(
    owner: Owner, clients: int, model: str | None = None, tokens: int = TOKENS, per_second: float = 0
) -> Iterator[list[dict[str, Any]]]:
    """The list holds, after the block, each request's `start`, `end`, and `error` or None.

    Each of the `clients` asks again as soon as it has its answer. With `per_second`, so many more ask once.
    """
    endpoint = {
        "url": f"http://{owner.get('spark_api_address') or owner.lab.address('spark1')}:8000/v1",
        "key": owner.sh("spark1", "cat /etc/gb10/api-key"),
        "model": model or owner.deployment("spark1")["model"]["served_as"],
        "clients": clients,
        "tokens": tokens,
        "per_second": per_second,
    }
    command = owner.lab.on_lan(sys.executable, "-m", "lab.clients.traffic")
    requests: list[dict[str, Any]] = []
    with subprocess.Popen(command, cwd=ROOT, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdin is not None and child.stdout is not None
        print(json.dumps(endpoint), file=child.stdin, flush=True)
        child.stdout.readline()
        try:
            yield requests
        finally:
            child.stdin.close()
            requests += json.loads(child.stdout.read())


def _ask(client: Any, endpoint: dict[str, Any]) -> dict[str, Any]:
    start, error = time.time(), None
    try:
        stream = client.chat.completions.create(
            model=endpoint["model"],
            messages=[{"role": "user", "content": "Tell a long story."}],
            max_tokens=endpoint["tokens"],
            stream=True,
            stream_options={"include_usage": True},
            extra_body={"ignore_eos": True},
        )
        counts = [chunk.usage.completion_tokens for chunk in stream if chunk.usage]
        error = None if counts == [endpoint["tokens"]] else f"the stream ended with the counts {counts}"
    except Exception as failure:
        error = repr(failure)
        time.sleep(0.2)
    return {"start": start, "end": time.time(), "error": error}


def main() -> None:
    import openai

    endpoint, done = json.loads(sys.stdin.readline()), threading.Event()
    client = openai.OpenAI(base_url=endpoint["url"], api_key=endpoint["key"], max_retries=0)
    requests = [_ask(client, endpoint)]

    def again_and_again() -> None:
        while not done.is_set():
            requests.append(_ask(client, endpoint))

    def at_a_pace() -> None:
        while not done.wait(1 / endpoint["per_second"]):
            pool.submit(lambda: requests.append(_ask(client, endpoint)))

    with ThreadPoolExecutor(2000) as pool:
        senders = [pool.submit(again_and_again) for _ in range(endpoint["clients"])]
        senders += [pool.submit(at_a_pace)] if endpoint["per_second"] else []
        print("running", flush=True)
        sys.stdin.read()
        done.set()
        wait(senders)
    json.dump(requests, sys.stdout)


if __name__ == "__main__":
    main()
