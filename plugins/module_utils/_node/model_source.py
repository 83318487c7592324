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
from .web import Client, Refused

# The description that a download started from. It pins the commit, also across an interruption.
PIN = "gb10-model.json"
DRAFT, EXTRA = "gb10-draft", "gb10-files"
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
        raise NodeError(f"The model is {name}, and the head has no such folder.")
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


def _pinned(key: str) -> Json | None:
    """A part as it was first described, in whichever folder it came."""
    pins = (read_json(path) or {} for path in sorted(paths.ARTIFACTS["models"].glob(f"*/{PIN}")))
    return next((pin["parts"][key] for pin in pins if key in pin.get("parts", {})), None)


def _model(name: str, revision: str, downloads: Json, is_head: bool) -> Json | None:
    if name.startswith("/"):
        return _from_folder(name) if is_head else None
    return _pinned(folder_name(name, revision)) or (_from_hub(name, revision, downloads) if is_head else None)


def _file(wanted: Json, downloads: Json, is_head: bool) -> Json | None:
    place, checksum = wanted["url"], {"sha256": wanted["sha256"]} if wanted["sha256"] else {}
    if place.startswith("/"):
        if is_head and not Path(place).is_file():
            raise NodeError(f"spark_model_files names {place}, and the head has no such file.")
        state = Path(place).stat() if is_head else None
        return state and {"id": digest([wanted, state.st_size, state.st_mtime_ns]), "size": state.st_size, **wanted}
    if (pinned := _pinned(digest(wanted))) or not is_head:
        return pinned
    try:
        size = int(Client(downloads["env"]).headers(place, stop_at="").get("content-length", 0))
    except Refused as refusal:
        if refusal.status not in (403, 405):  # some servers answer only GET
            raise NodeError(f"A file of spark_model_files cannot be fetched: {refusal}") from None
        size = 0
    return {"id": digest(wanted), "size": size, "url": place, **checksum}


def _files(model: Json, prefix: str) -> dict[str, Json]:
    """Each file with where it comes from."""
    return {
        prefix + name: entry
        | (
            {"path": f"{model['folder']}/{name}"}
            if model["folder"]
            else {"hub": [model["name"], model["commit"], name]}
        )
        for name, entry in model["files"].items()
    }


def describe(wanted: Json, downloads: Json, is_head: bool) -> Json | None:
    """What this node knows of the model. Only the head looks outside, and only for a part that it has not pinned."""
    main = _model(wanted["name"], wanted["revision"], downloads, is_head)
    draft = _model(wanted["draft"], "main", downloads, is_head) if wanted["draft"] else None
    extra = {name: found for name, file in wanted["files"].items() if (found := _file(file, downloads, is_head))}
    if not main or (wanted["draft"] and not draft) or extra.keys() != wanted["files"].keys():
        return None
    files = _files(main, "") | (_files(draft, f"{DRAFT}/") if draft else {})
    for name, found in extra.items():
        origin = {"path" if found["url"].startswith("/") else "url": found["url"], "size": found["size"]}
        files[f"{EXTRA}/{name}"] = origin | ({"sha256": found["sha256"]} if found.get("sha256") else {})
    identity = [main["id"], draft and draft["id"], {name: found["id"] for name, found in extra.items()}]
    return {
        **{key: main[key] for key in ("name", "commit", "config")},
        "id": folder_name(main["name"], identity) if draft or extra else main["id"],
        "weight_bytes": main["weight_bytes"] + (draft["weight_bytes"] if draft else 0),
        "files": files,
        "parts": {part["id"]: part for part in (main, draft, *extra.values()) if part},
    }
