"""SmolLM2 spans the pair with two LoRA adapters, and an embedding model and a reranker serve beside it."""

import json
import shutil
import struct
import subprocess
import sys

import pytest
from huggingface_hub import snapshot_download

from lab.clients import team
from lab.engines.real import MODEL
from lab.starts import Bare

POOLING = {"embed": "sentence-transformers/all-MiniLM-L6-v2", "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2"}
CLIENTS = """
import json, sys
import anthropic, openai
url, key = json.load(sys.stdin)
ours, theirs = openai.OpenAI(base_url=f"{url}/v1", api_key=key), anthropic.Anthropic(base_url=url, api_key=key)
asking = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 12}
documents = ["Bananas are yellow.", "Paris is the capital of France."]
ranking = {"model": "rerank", "query": "What is the capital of France?", "documents": documents}
json.dump({
        "models": [model.id for model in ours.models.list()],
        "chat": ours.chat.completions.create(model="default", temperature=0, **asking).choices[0].message.content,
        "adapters": [ours.chat.completions.create(model=name, **asking).model for name in ("tuned", "wide")],
        "message": theirs.messages.create(model="chat", extra_body={"temperature": 0}, **asking).content[0].text,
        "response": ours.responses.create(model="chat", input="Hello", max_output_tokens=16).model,
        "embedding": len(ours.embeddings.create(model="embed", input="Hello").data[0].embedding),
        "best": ours.post("/rerank", cast_to=object, body=ranking)["results"][0]["index"],
}, sys.stdout)
"""


def write_adapter(folder, rank, **config):
    """Write an adapter for one projection of SmolLM2. Its weights are zero, so it changes no answer."""
    folder.mkdir(parents=True)
    config |= {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["q_proj"], "bias": "none"}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    name, size = "base_model.model.model.layers.0.self_attn.q_proj.lora_{}.weight", rank * 576 * 4
    header = {
        name.format("A"): {"dtype": "F32", "shape": [rank, 576], "data_offsets": [0, size]},
        name.format("B"): {"dtype": "F32", "shape": [576, rank], "data_offsets": [size, 2 * size]},
    }
    text = json.dumps(header).encode()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + bytes(2 * size))


@pytest.mark.starts_from(Bare(engine="real"))
def test_the_official_clients_reach_three_models_at_one_address(lab, owner):
    write_adapter(lab.mirror.hub / "lab/tuned", 8)
    write_adapter(lab.mirror.hub / "lab/wide", 32, rank_pattern={"q_proj": 32})
    adapters = {"tuned": "lab/tuned", "wide": "lab/wide"}
    models = {"chat": {"model": MODEL, "aliases": ["default"], "adapters": adapters}}
    small = {"max-model-len": 256, "max-num-batched-tokens": 2048}
    for (name, model), node in zip(POOLING.items(), ("spark2", "spark1"), strict=True):
        snapshot_download(model, local_dir=lab.mirror.hub / model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        shutil.rmtree(lab.mirror.hub / model / ".cache")
        models[name] = {"model": model, "nodes": [node], "memory": 0.1, "args": small}
    owner.set(spark_model=None, spark_models=models, spark_api_keys={"laptop": {}})
    owner.set(spark_skip_checks=[*owner.get("spark_skip_checks"), "kernels"])
    owner.play()
    given = json.dumps([f"http://{lab.address('spark1')}:8000", team.key(owner, "laptop")])
    done = subprocess.run(
        lab.on_lan(sys.executable, "-c", CLIENTS), input=given, env={}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert "Paris" in found.pop("chat") and "Paris" in found.pop("message")
    names = ["chat", "default", "tuned", "wide", "embed", "rerank"]
    assert found == {"models": names, "adapters": [*adapters], "response": "chat", "embedding": 384, "best": 1}
    log = owner.sh("spark1", "journalctl -o cat -u vllm-serve-chat")
    assert "'max_loras': 2" in log and "'max_lora_rank': 32" in log  # vLLM's own list of its arguments
    status = json.loads(owner.gb10("status", "--json").output)
    assert [model["kind"] for model in status["models"].values()] == ["chat", "embedding", "rerank"]
