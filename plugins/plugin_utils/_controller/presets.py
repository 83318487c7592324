"""Models with settings that owners have found to work. Each is a file in preset_data/."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._node.store import Json
from .findings import Finding, Refusal
from .settings import Settings

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Preset:
    name: str
    format: int
    model: str
    architectures: list[str]
    size_gb: int
    fewest_nodes: int
    oldest_vllm: str
    args: Json
    reported: str
    env: Json = field(default_factory=dict)
    forms: list[Json] = field(default_factory=list)  # `args` and `env` for the versions `since` and `before`
    image: str | None = None  # it gets the oldest form
    draft_model: str | None = None
    files: Json = field(default_factory=dict)

    def knows(self, version: str) -> bool:
        return _release(version) >= _release(self.oldest_vllm)


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


@functools.cache
def catalogue() -> dict[str, Preset]:
    files = sorted(Path(__file__).with_name("preset_data").glob("*.yml"))
    return {path.stem: Preset(path.stem, **yaml.load(path.read_text("utf-8"), _LOADER)) for path in files}


def _merged(preset: Preset, version: str, part: str) -> dict[str, Any]:
    merged = dict(getattr(preset, part))
    for form in preset.forms:
        if _release(form.get("since", "0")) <= _release(version) < _release(form.get("before", "9999")):
            merged |= form.get(part, {})
    return merged


def options(preset: Preset, vllm_version: str) -> dict[str, Any]:
    return _merged(preset, vllm_version, "args")


def _refuse_near_miss(name: str) -> None:
    """A Hugging Face id has an owner, but for a few old ones. So a bare name that is close to a preset is a typo."""
    similar = difflib.get_close_matches(name, catalogue(), 1, 0.7) or [n for n in catalogue() if n.startswith(name)]
    if "/" not in name and similar:
        raise Refusal(f"spark_model is '{name}', and there is no such preset. Did you mean {similar[0]}?")


def apply(settings: Settings) -> Settings:
    """Put the preset that `spark_model` names under the owner's own settings."""
    preset = catalogue().get(settings.model.lower())
    if preset is None:
        _refuse_near_miss(settings.model.lower())
        return settings
    image, version = settings.image, settings.vllm_version
    if preset.image and settings.runtime == "container" and image in (None, preset.image):
        image = preset.image
        version = preset.oldest_vllm
    names = {"served-model-name": [preset.model, preset.name]}
    return replace(
        settings,
        preset=preset.name,
        model=preset.model,
        image=image,
        vllm_args=names | options(preset, version) | settings.vllm_args,
        env=_merged(preset, version, "env") | settings.env,
        draft_model=settings.draft_model or preset.draft_model,
        model_files=preset.files | settings.model_files,
    )


def findings(settings: Settings, config: Mapping[str, Any]) -> Iterator[Finding]:
    """`config` is the model's, if known. Whether an image, a build or a patch brings a model, only vLLM can say."""
    named = catalogue().get(settings.preset or "")
    if named and settings.replica_size < named.fewest_nodes:
        message = f"{named.name} needs {named.fewest_nodes} nodes for each copy, and has {settings.replica_size}."
        yield Finding("model_fit", "fail", message, "`gb10 models` lists what fits.")
    if settings.runtime != "venv" or settings.vllm_source or settings.diffs:
        return
    architectures = set(map(str, config.get("architectures") or ()))
    kin = (p for p in catalogue().values() if p.model == settings.model or architectures & set(p.architectures))
    if (preset := next(kin, None)) and not preset.knows(settings.vllm_version):
        yield Finding(
            "model",
            "fail",
            f"{settings.model} needs vLLM {preset.oldest_vllm} or newer, and spark_vllm_version is "
            f"{settings.vllm_version}.",
            "Raise the version, or backport the model with spark_patches.",
        )
