"""Boot a lab pair, provision it with site.yml, print the model's answer, run again, and clean up."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys

from .commands import LAB, ROOT, command

QUESTION = "What is the capital of France?"


def curl_config(endpoint: dict[str, str]) -> str:
    """Describe the chat request in curl's configuration format, which keeps the key out of process arguments."""
    body = {
        "model": endpoint["model"],
        "messages": [{"role": "user", "content": QUESTION}],
        "max_tokens": 32,
        "temperature": 0,
    }
    settings = [
        ("url", f"{endpoint['url']}/chat/completions"),
        ("header", f"Authorization: Bearer {endpoint['api_key']}"),
        ("header", "Content-Type: application/json"),
        ("data", json.dumps(body)),
    ]
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings)


def answer_in(reply: str) -> str:
    try:
        answer = json.loads(reply)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        answer = None
    if not isinstance(answer, str) or not answer.strip():
        raise SystemExit(f"The model gave no answer. The endpoint replied: {reply}")
    return answer.strip()


def _run(*words: str, capture: bool = False, stdin: str = "") -> str:
    line = command(*words, root=True, GB10_LAB=os.environ.get("GB10_LAB", "demo"), GB10_LAB_NO_SHORTCUTS="1")
    done = subprocess.run(line, cwd=ROOT, input=stdin, stdout=subprocess.PIPE if capture else None, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stdout or ''}The demo stopped: `{' '.join(words)}` exited with {done.returncode}.")
    return done.stdout or ""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print("Booting two lab nodes. The first time, this downloads several GB.", flush=True)
        inventory = _run(*LAB, "up", "--nodes", "2", "--engine", "real", capture=True).splitlines()[-1]
        _run("ansible-playbook", "site.yml", "-i", inventory)
        endpoint = json.loads(_run("gb10", "endpoint", "-i", inventory, "--json", capture=True))
        curl = ("curl", "--silent", "--show-error", "--max-time", "600", "--config", "-")
        answer = answer_in(_run(*LAB, "exec", "lan", *curl, capture=True, stdin=curl_config(endpoint)))
        print(f"\nQuestion: {QUESTION}\n{endpoint['model']} answers: {answer}", flush=True)
        if changed := json.loads(_run("gb10", "up", "-i", inventory, "--json", capture=True))["changed"]:
            raise SystemExit(f"A second run made {changed} changes, and should make none.")
        print("A second run changed nothing.", flush=True)
    finally:
        _run(*LAB, "down", capture=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("The demo was interrupted.")
