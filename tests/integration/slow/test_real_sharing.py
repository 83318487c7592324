"""The counts beside vLLM's own, with both official clients, and a model that loads on request, on the real engine."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import snapshot_download

from lab.clients import team
from lab.clients.crowd import Request, chat, send
from lab.engines.real import MODEL
from lab.owner import eventually
from lab.starts import Bare

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CLIENTS = """
import json, sys
import anthropic, openai
url, key = json.load(sys.stdin)
ours = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
theirs = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)
text = "Say something about the weather, and then more. " * 25
asking = {"messages": [{"role": "user", "content": text}], "max_tokens": 9}
for stream in (False, True):
    answers = [
        ours.chat.completions.create(model="chat", stream=stream, **asking),
        ours.completions.create(model="chat", stream=stream, prompt=text, max_tokens=7),
        ours.responses.create(model="chat", stream=stream, input=text, max_output_tokens=16),
        theirs.messages.create(model="claude-sonnet-9", stream=stream, **asking),
    ]
    chunks = [list(answer) for answer in answers if stream]
assert all(chunk.choices and not chunk.usage for each in chunks[:2] for chunk in each)
ours.embeddings.create(model="embed", input=["Hello", "Hello again"])
"""
DIRECT = """
import json, sys, urllib.request
engine = json.load(open("/etc/gb10/deployment-chat.json"))["engine"]
headers = {"Authorization": "Bearer " + open("/etc/gb10/engine-key").read(), "Content-Type": "application/json"}
request = urllib.request.Request(engine + "/v1/chat/completions", sys.argv[1].encode(), headers)
sys.stdout.write(urllib.request.urlopen(request).read().decode())
"""


def engines_counts(owner, model):
    """Return vLLM's own prompt, cached and generated tokens."""
    status, text = team.call(owner, f"/metrics?model={model}")
    names = ("prompt_tokens_total", "prompt_tokens_cached_total", "generation_tokens_total")
    assert status == 200
    return [int(float(re.search(rf"^vllm:{name}\S* (\S+)$", text, re.MULTILINE)[1])) for name in names]


def used(owner, name):
    found = json.loads(owner.gb10("usage", "--json", "--key", name).output)["usage"]
    kinds = ("requests", "prompt_tokens", "cached_tokens", "completion_tokens")
    return {each["model"]: [each[kind] for kind in kinds] for each in found}


@pytest.mark.starts_from(Bare(1, engine="real"))
def test_the_counts_are_the_engines_own(lab, owner):
    snapshot_download(
        EMBEDDER, local_dir=lab.mirror.hub / EMBEDDER, allow_patterns=["*.json", "*.txt", "*.safetensors"]
    )
    shutil.rmtree(lab.mirror.hub / EMBEDDER / ".cache")
    small = {"max-model-len": 256, "max-num-batched-tokens": 2048}
    embed = {"model": EMBEDDER, "memory": 0.1, "args": small, "on_request": True, "idle_minutes": 1}
    models = {"chat": {"model": MODEL, "aliases": ["claude-*"], "args": {"dtype": "float32"}}, "embed": embed}
    owner.set(
        spark_model=None,
        spark_models=models,
        spark_api_keys={"laptop": {"priority": "high"}, "other": {}, "choosy": {}},
    )
    owner.set(spark_skip_checks=[*owner.get("spark_skip_checks"), "kernels"], spark_vllm_version="0.32.0")
    owner.play()
    assert team.status_of(owner, "embed") == 200
    for name in models:  # or its probes would be counted by vLLM
        owner.sh("spark1", f"systemctl stop gb10-watchdog-{name}")
    before = {name: engines_counts(owner, name) for name in models}
    given = json.dumps([f"http://{lab.address('spark1')}:8000", team.key(owner, "laptop")])
    done = subprocess.run(
        lab.on_lan(sys.executable, "-c", CLIENTS), input=given, env={}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    counted = used(owner, "laptop")
    own = {name: [b - a for a, b in zip(before[name], engines_counts(owner, name), strict=True)] for name in models}
    assert counted == {"chat": [8, *own["chat"]], "embed": [1, *own["embed"]]}
    assert counted["chat"][2] > 0

    # vLLM's metrics count a prompt for each choice, and its answer once.
    twice = chat("chat", 6, n=2, stream_options={"include_usage": True})
    said = send(owner, Request(team.key(owner, "choosy"), twice))[0].events[-1]["usage"]
    assert used(owner, "choosy")["chat"][1::2] == [said["prompt_tokens"], 12]

    body, other = chat("chat", 5, temperature=0), team.key(owner, "other")
    through, direct = (
        re.sub(r'"(id|created)":[^,]+,', "", text)
        for text in (
            send(owner, Request(other, body))[0].text,
            lab.exec("spark1", "python3", "-c", DIRECT, json.dumps(body)).stdout,
        )
    )
    assert through == direct
    (broken,) = send(owner, Request(other, chat("chat", 400), patience=3))
    assert not broken.is_whole and len(broken.events) - 1 <= used(owner, "other")["chat"][3] - 5 < 400

    owner.sh("spark1", "systemctl start gb10-watchdog-embed")
    eventually(lambda: owner.unit_property("spark1", "vllm-serve-embed") == "inactive", 150)
