"""Describe a model (config, files, sizes) without fetching its weights."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from . import artifact, paths
from .errors import NodeError
from .hub import Hub
from .store import Json, digest, read_json
from .web import Refused

# The description that a download started from. It pins the commit, also across an interruption.
PIN = "gb10-model.json"
_UNUSED = ("onnx/*", "openvino/*", "coreml/*", "metal/*", "original/*", "runs/*", "*.onnx", "*.gguf", "*.tflite")
_OTHER_FRAMEWORKS = ("tf_model*", "flax_model*", "rust_model*", "training_args.bin")
_PICKLES = ("pytorch_model*.bin", "pytorch_model*.index.json", "consolidated*.pth", "consolidated*.pt")
_WEIGHTS = ("consolidated*.safetensors", "*.safetensors", "*.bin", "*.pt", "*.pth")


def select(names: Iterable[str]) -> list[str]:
    """Leave out hidden files, and copies of the weights in formats that vLLM will not load."""
    names = sorted(names)
    skip: tuple[str, ...] = _UNUSED + _OTHER_FRAMEWORKS + (PIN, artifact.RECEIPT)
    if any(name.endswith(".safetensors") and "/" not in name for name in names):
        skip += _PICKLES
    return [
        name
        for name in names
        if not any(part.startswith((".", "/")) for part in PurePosixPath(name).parts)
        and not any(fnmatch(name, pattern) for pattern in skip)
    ]


def _weight_bytes(files: Mapping[str, Json]) -> int:
    """The size of the one set of weights that gets loaded; some models ship two."""
    for pattern in _WEIGHTS:
        size = sum(entry["size"] for name, entry in files.items() if "/" not in name and fnmatch(name, pattern))
        if size:
            return int(size)
    return 0


def _describe(name: str, identity: object, files: dict[str, Json], read: Callable[[str], bytes]) -> Json:
    if not _weight_bytes(files):
        raise NodeError(f"The model {name} holds no safetensors or PyTorch weights (GGUF and ONNX are not served).")
    if "config.json" not in files and "params.json" not in files:
        raise NodeError(f"The model {name} has no config.json.")
    try:
        config = json.loads(read("config.json")) if "config.json" in files else {}
        index = json.loads(read("model.safetensors.index.json")) if "model.safetensors.index.json" in files else {}
        shards = set(index.get("weight_map", {}).values())
    except (ValueError, AttributeError) as error:
        raise NodeError(f"config.json or the weight index of {name} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise NodeError(f"config.json of {name} is not a JSON object.")
    if shards & files.keys() and shards - files.keys():
        raise NodeError(f"The model {name} is incomplete: {', '.join(sorted(shards - files.keys())[:3])} is missing.")
    return {
        "id": folder_name(name, identity),
        "name": name,
        "config": json.dumps(config),  # as text: some configs hold Infinity, which strict JSON readers refuse
        "files": files,
        "weight_bytes": _weight_bytes(files),
    }


def folder_name(name: str, identity: object) -> str:
    label = PurePosixPath(name).name if name.startswith("/") else name.replace("/", "--")
    return f"{re.sub(r'[^A-Za-z0-9._-]+', '-', label).strip('.-')[:80] or 'model'}-{digest([name, identity])}"


def _from_folder(name: str) -> Json:
    root = Path(name)
    if not root.is_dir():
        raise NodeError(f"spark_model is {name}, and the head has no such folder.")
    if (root / "refs/main").is_file():  # a model's folder in the Hugging Face cache
        root = root / "snapshots" / (root / "refs/main").read_text().strip()
    elif snapshots := sorted(root.glob("snapshots/*/")):  # fetched by commit or tag
        if len(snapshots) > 1:
            raise NodeError(f"{root} holds several revisions. Set spark_model to one of them, such as {snapshots[0]}.")
        root = snapshots[0]
    listed = (Path(parent, file) for parent, _, files in os.walk(root, followlinks=True) for file in files)
    states = {}
    for file in select(str(path.relative_to(root)) for path in listed):
        if not (root / file).is_file():
            raise NodeError(f"{root / file} is a link to nothing: a cache's links were copied without their data.")
        states[file] = (root / file).stat()
        if 0 < states[file].st_size < 300 and (root / file).read_bytes().startswith(b"version https://git-lfs"):
            raise NodeError(f"{root / file} is a Git LFS pointer, not the data. Run `git lfs pull` there.")
    identity = {file: [state.st_size, state.st_mtime_ns] for file, state in states.items()}
    files = {file: {"size": state.st_size} for file, state in states.items()}
    described = _describe(name, identity, files, lambda file: (root / file).read_bytes())
    return {**described, "folder": str(root), "commit": None}


def _from_hub(name: str, revision: str, downloads: Json) -> Json:
    hub = Hub(downloads)
    try:
        commit, entries = hub.listing(name, revision)
        files = hub.measure(name, commit, {file: entries[file] for file in select(entries)})
        described = _describe(name, revision, files, lambda file: hub.client.read(hub.url(name, commit, file)))
    except Refused as refusal:
        raise hub.explain(refusal, name, revision) from None
    return {**described, "folder": None, "commit": commit}


def describe(wanted: Json, downloads: Json, is_head: bool) -> Json | None:
    """What this node knows of the model. Only the head looks outside, and only for a model that it has not pinned."""
    name, revision = wanted["name"], wanted["revision"]
    if name.startswith("/"):
        return _from_folder(name) if is_head else None
    pinned = read_json(paths.ARTIFACTS["models"] / folder_name(name, revision) / PIN)
    return pinned or (_from_hub(name, revision, downloads) if is_head else None)
