"""A pair with several models on the fake engine, and a client for it on the lab's LAN."""

from __future__ import annotations

import json
from typing import Any

from lab.engines.fake import MODEL
from lab.engines.fake.model import write_model
from lab.owner import QUESTION, Owner, eventually
from lab.starts import PAIR, Copied, Made

MODELS: dict[str, dict[str, Any]] = {
    "chat": {"model": MODEL, "aliases": ["default"]},
    "coder": {"model": "lab/tiny-coder", "aliases": ["default"]},
    "embed": {"model": "lab/tiny-embed", "nodes": ["spark2"], "memory": 0.1, "env": {"FAKE_VLLM_KIND": "embedding"}},
    "rerank": {"model": "lab/tiny-rerank", "nodes": ["spark2"], "memory": 0.1, "env": {"FAKE_VLLM_KIND": "rerank"}},
}
KEYS = {"laptop": {}, "indexer": {"models": ["embed"]}, "grafana": {"access": "metrics"}}
_ASKING: dict[str, tuple[str, dict[str, Any]]] = {
    "embed": ("/v1/embeddings", {"input": "Hello"}),
    "rerank": ("/v1/rerank", {"query": "Hello", "documents": ["Hello"]}),
}
_VERDICT = "cat /var/lib/gb10/watchdog-embed.json"
_CHATTING: tuple[str, dict[str, Any]] = (
    "/v1/chat/completions",
    {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 8},
)


def publish(owner: Owner) -> None:
    """Put the further models on the lab's Hub, as copies of its own."""
    for entry in MODELS.values():
        if entry["model"] != MODEL:
            (folder := owner.lab.mirror.hub / entry["model"]).mkdir(parents=True, exist_ok=True)
            write_model(folder)


def edit(owner: Owner, name: str, **changes: Any) -> None:
    """Change an entry of spark_models."""
    models = owner.get("spark_models")
    owner.set(spark_models=models | {name: models[name] | changes})


def found(owner: Owner) -> None:
    """Turn the inventory's spark_model into `chat`, give it company, and run site.yml."""
    publish(owner)
    owner.set(spark_model=None, spark_models=MODELS, spark_serve=["chat", "embed"], spark_api_keys=KEYS)
    owner.play()


def key(owner: Owner, name: str | None = None) -> str:
    return owner.sh("spark1", f"cat /etc/gb10/keys/{name}.key" if name else "cat /etc/gb10/api-key")


def call(owner: Owner, path: str, body: object = None, header: str | None = None) -> tuple[int, str]:
    """Return the status and the text of the gateway's answer. `header` carries the key, by default the main one."""
    options = ["--silent", "-m60", "--write-out", "\n%{http_code}", "--header", "@-"]
    options += [] if body is None else ["--json", json.dumps(body)]
    url = f"http://{owner.get('spark_api_address') or owner.lab.address('spark1')}:8000{path}"
    header = header or f"Authorization: Bearer {key(owner)}"
    text, _, status = owner.lab.exec("lan", "curl", *options, url, stdin=header, check=False).stdout.rpartition("\n")
    return int(status), text


def status_of(owner: Owner, name: str, header: str | None = None) -> int:
    """Ask a model something of its kind, and return the answer's status."""
    path, body = _ASKING.get(name, _CHATTING)
    return call(owner, path, {**body, "model": name}, header)[0]


def _await_embed(owner: Owner) -> None:
    eventually(lambda: status_of(owner, "embed") == 200 and '"serving"' in owner.sh("spark2", _VERDICT), 180)


TEAM = Made(Copied("team", Made(PAIR, found)), _await_embed)
