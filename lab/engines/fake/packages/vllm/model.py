"""Loading a model folder, and what the model says."""

import importlib
import itertools
import json
import time
from pathlib import Path
from typing import Any

from . import faults
from .log import log

FILLER = ("the", "small", "cluster", "passes", "each", "word", "along", "its", "cable", "and", "back")


def read_config(folder: Path) -> dict[str, Any]:
    """Return the text model's part of config.json."""
    if not (folder / "config.json").is_file():
        raise ValueError(f"Invalid repository ID or local directory specified: '{folder}' has no config.json.")
    config = json.loads((folder / "config.json").read_text())
    return {**config, **config.get("text_config", {})}


def load(folder: Path) -> None:
    """Do what each rank does at its start: map NCCL and read the model's files."""
    log(f"vLLM is using nccl=={importlib.import_module('torch').loaded_nccl_version()}")
    read_config(folder)
    index = folder / "model.safetensors.index.json"
    names = json.loads(index.read_text())["weight_map"].values() if index.exists() else ["model.safetensors"]
    for name in sorted(set(names)):
        _check_shard(folder / name)
    time.sleep(faults.start_seconds())
    if faults.active("crash"):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    log(f"Loading weights took {faults.start_seconds():.2f} seconds")


def _check_shard(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 0 < length <= size - 8:
            raise ValueError(f"Error while deserializing header of {path}: invalid header length")
        header = json.loads(file.read(length))
    ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
    if 8 + length + max(ends, default=0) != size:
        raise ValueError(f"Error while deserializing header of {path}: incomplete metadata, file not fully covered")


def answer(prompt: str, limit: int, ignore_eos: bool) -> tuple[list[str], str]:
    """Return at most `limit` tokens and the reason why they end."""
    city = " Lyon" if faults.active("wrong") else " Paris"
    known = []
    if prompt.lower().rstrip().endswith("capital of france is"):
        known = [city, "."]
    elif "capital of france" in prompt.lower():
        known = ["The", " capital", " of", " France", " is", city, "."]
    if known and len(known) < limit and not ignore_eos:
        return known, "stop"
    filler = (f" {word}" for word in itertools.cycle(FILLER))
    return list(itertools.islice(itertools.chain(known, filler), limit)), "length"
