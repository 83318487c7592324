"""Find a model's configuration and size on the controller, without fetching its weights."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.retries import RetriesExhausted, RetryPolicy
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import model_extras, presets, secrets
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import (
    Settings,
)

from .errors import BadInput, Failure

_MAX_CONFIG_BYTES = 2**24


class Found(NamedTuple):
    config: dict[str, Any]
    weight_bytes: int
    notes: tuple[str, ...] = ()


def download_env() -> dict[str, str]:
    """Return the environment variables that Hugging Face's own client would use."""
    ours = ("HF_ENDPOINT", "HF_TOKEN", "SSL_CERT_FILE")
    return {name: value for name, value in os.environ.items() if name in ours or name.lower().endswith("_proxy")}


def _give_up(seconds: float, why: str) -> None:
    raise RetriesExhausted(why.partition(" (")[2].removesuffix(")"))


def _describe_model(settings: Settings) -> Found:
    access = model_source.Access(secrets.downloads(settings), True, RetryPolicy(_give_up))
    found = model_source.describe(model_extras.request(settings.models[0]) | {"files": {}}, access)
    assert found is not None
    return Found(json.loads(found["config"]), found["weight_bytes"])


def _read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            config = json.loads(stream.read(_MAX_CONFIG_BYTES))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a model's config.json: {error}.") from None
    if not isinstance(config, dict):
        raise BadInput(f"{path} is not a model's config.json, which holds one JSON object.")
    return config


def on_disk(path: Path, settings: Settings, size: int | None) -> Found:
    """Read a model's folder, or a config.json and the weights beside it. `settings` has that folder as its model."""
    file = path if path.is_file() else path / "config.json"
    config = _read_config(file) if file.is_file() else None
    if size and config is not None:
        return Found(config, size)
    if file.name != "config.json":
        raise BadInput(f"{path} does not tell the size of the weights. Give it with --size-gb.")
    try:
        found = _describe_model(settings)
    except (NodeError, OSError) as error:
        raise BadInput(f"{error}" + " Give the size of the weights with --size-gb." * (config is not None)) from None
    return found._replace(weight_bytes=size or found.weight_bytes)


def on_the_hub(settings: Settings, size: int | None) -> Found:
    """Look the model up on the Hugging Face Hub. If that fails for a preset, return only the preset's size."""
    try:
        found = _describe_model(settings)
    except (NodeError, OSError) as error:
        if not (preset := presets.catalogue().get(settings.models[0].preset or "")):
            raise Failure(str(error)) from None
        note = f"Only the preset's size is judged, since the model's configuration could not be read: {error}"
        found = Found({}, preset.size_gb * 10**9, (note,))
    return found._replace(weight_bytes=size or found.weight_bytes)
