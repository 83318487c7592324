"""Each model is proved by a run, probed by the watchdog, shown by `gb10 status` and asked as `gb10 endpoint` says."""

import json
import shutil

import pytest
from huggingface_hub import snapshot_download

from lab.clients.sample_request import paste_sample_request
from lab.engines.downloads import download
from lab.owner import eventually
from lab.situations.mishaps import await_state
from lab.starts import Bare

DECODER = "soundfile==0.13.1"

pytestmark = pytest.mark.starts_from(Bare(1, engine="real"))


@pytest.fixture(autouse=True)
def small(lab, owner):
    download(lab.mirror.wheels, DECODER)
    options = owner.get("spark_vllm_args") | {"max-model-len": 256, "max-num-batched-tokens": 2048, "max-num-seqs": 1}
    owner.set(spark_vllm_args=options, spark_extra_packages=[DECODER])


@pytest.mark.parametrize(
    ("kind", "model", "route", "key"),
    [
        ("embedding", "sentence-transformers/all-MiniLM-L6-v2", "/v1/embeddings", "data"),
        ("rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", "/v1/rerank", "results"),
        ("transcription", "openai/whisper-tiny", "/v1/audio/transcriptions", "text"),
    ],
)
def test_a_model_is_served_in_its_own_way(lab, owner, kind, model, route, key):
    folder = lab.mirror.hub / model
    snapshot_download(model, local_dir=folder, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    shutil.rmtree(folder / ".cache")
    owner.set(spark_model=model)
    assert route in owner.play().text

    def answered():
        return owner.sh("spark1", f"journalctl -u vllm-serve | grep -c 'POST {route} HTTP/1.1\" 200'")

    before = answered()
    eventually(lambda: answered() != before, 120)
    assert await_state(owner, "serving")["restarts"] == 0
    status = json.loads(owner.gb10("status", "--json").output)
    assert (status["state"], status["kind"]) == ("serving", kind)
    assert key in paste_sample_request(owner)
