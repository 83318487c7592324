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
from contextlib import contextmanager
from typing import Any

from lab.owner import ROOT, Owner

TOKENS = 60


@contextmanager
def steady(owner: Owner, clients: int, model: str | None = None) -> Iterator[list[dict[str, Any]]]:
    """The list holds, after the block, each request's `start`, `end`, and `error` or None."""
    endpoint = {
        "url": f"http://{owner.get('spark_api_address') or owner.lab.address('spark1')}:8000/v1",
        "key": owner.sh("spark1", "cat /etc/gb10/api-key"),
        "model": model or owner.deployment("spark1")["model"]["served_as"],
        "clients": clients,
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


def _client(endpoint: dict[str, Any], done: threading.Event, requests: list[dict[str, Any]]) -> None:
    import openai

    client = openai.OpenAI(base_url=endpoint["url"], api_key=endpoint["key"], max_retries=0, timeout=120)
    while not done.is_set():
        start, error = time.time(), None
        try:
            stream = client.chat.completions.create(
                model=endpoint["model"],
                messages=[{"role": "user", "content": "Tell a long story."}],
                max_tokens=TOKENS,
                stream=True,
                stream_options={"include_usage": True},
                extra_body={"ignore_eos": True},
            )
            counts = [chunk.usage.completion_tokens for chunk in stream if chunk.usage]
            error = None if counts == [TOKENS] else f"the stream ended with the counts {counts}"
        except Exception as failure:
            error = repr(failure)
            time.sleep(0.2)
        requests.append({"start": start, "end": time.time(), "error": error})


def main() -> None:
    endpoint, done = json.loads(sys.stdin.readline()), threading.Event()
    requests: list[dict[str, Any]] = []
    threads = [threading.Thread(target=_client, args=(endpoint, done, requests)) for _ in range(endpoint["clients"])]
    for thread in threads:
        thread.start()
    while not requests:
        time.sleep(0.05)
    print("running", flush=True)
    sys.stdin.read()
    done.set()
    for thread in threads:
        thread.join()
    json.dump(requests, sys.stdout)


if __name__ == "__main__":
    main()
