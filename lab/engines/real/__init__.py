"""The real engine: vLLM's CPU build, Ray and a small chat model."""

import shutil
from pathlib import Path

from ..archives import write_wheel
from ..downloads import NODE_PYTHON, download, tool_wheels
from ..engine import Engine
from ..store import cached

HERE = Path(__file__).parent
VERSIONS = ("0.31.0", "0.32.0")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
SETTINGS = {
    "spark_model": MODEL,
    "spark_vllm_version": VERSIONS[0],
    # The CPU build asks for a torch that the package index does not carry.
    "spark_package_overrides": ["torch==2.13.0"],
    "spark_nccl_source": "wheel",
    "spark_env": {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"},
    "spark_vllm_args": {
        "enforce-eager": True,
        "dtype": "bfloat16",
        "max-model-len": 512,
        "max-num-batched-tokens": 128,
        "max-num-seqs": 8,
        # Every rank sees the whole host's memory.
        "gpu-memory-utilization": 0.2,
    },
}


def prepare(cache: Path) -> Engine:
    """Download the wheels of every version and the model, and build the adapters."""
    pins = [HERE / f"pins-{version}.txt" for version in VERSIONS]

    def download_all(folder: Path) -> None:
        for file in pins:
            download(folder, "--requirement", file)

    return Engine(
        wheel_dirs=(
            cached(cache, "real-adapters", [*VERSIONS, HERE / "adapter.py"], _write_adapters),
            cached(cache, "real-wheels", [NODE_PYTHON, *pins], download_all),
            tool_wheels(cache),
        ),
        models={MODEL: cached(cache, "real-model", [MODEL, *MODEL_FILES], _download_model)},
        files={},
        settings=SETTINGS,
    )


def _write_adapters(folder: Path) -> None:
    files = {
        "gb10_lab_adapter.py": (HERE / "adapter.py").read_bytes(),
        "gb10_lab_adapter.pth": b"import gb10_lab_adapter; gb10_lab_adapter.install()\n",
    }
    for version in VERSIONS:
        # vLLM picks its CPU platform when the distribution `vllm` has "cpu" in its version.
        write_wheel(folder, "vllm", f"{version}+cpu", files, [f"vllm-cpu=={version}"])


def _download_model(folder: Path) -> None:
    from huggingface_hub import hf_hub_download  # slow to import, and needed once

    for name in MODEL_FILES:
        hf_hub_download(MODEL, name, local_dir=folder)
    shutil.rmtree(folder / ".cache")
