"""A model's draft model and extra files. They live in its folder, so they are fetched, copied and pinned with it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._node.model_source import DRAFT, EXTRA
from ...module_utils._node.store import Json
from .findings import Refusal
from .settings import Settings

PLACEHOLDER = "{model_files}"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def _named_draft(options: Mapping[str, Any]) -> str | None:
    """The Hub model that the serve options name. A start downloads nothing, so it has to be fetched before."""
    config = options.get("speculative-config")
    try:
        config = json.loads(config) if isinstance(config, str) else config
    except ValueError:
        return None  # vLLM says what is wrong with it, in the rehearsal
    name = options.get("speculative-config.model") or options.get("spec-model")
    name = name or (config.get("model") if isinstance(config, dict) else None)
    return name if isinstance(name, str) and _HUB_ID.fullmatch(name) else None


def _file(name: str, given: Any) -> Json:
    entry = given if isinstance(given, dict) else {"url": given}
    place, checksum = str(entry.get("url") or ""), str(entry.get("sha256") or "").lower()
    if not re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)*", name, re.ASCII):
        raise Refusal(f"spark_model_files has '{name}', which is not a plain file name such as o200k_base.tiktoken.")
    if re.match(r"https?://[^/\s]*@", place):
        raise Refusal(f"spark_model_files gives {name} a URL with credentials. Put the file on the head instead.")
    if entry.keys() - {"url", "sha256"} or not re.fullmatch(r"/.+|https?://\S+", place) or len(checksum) not in (0, 64):
        raise Refusal(
            f"spark_model_files must give {name} a URL, the absolute path of a file on the head, or "
            "{url: ..., sha256: ...} with 64 hexadecimal digits."
        )
    return {"url": place, "sha256": checksum or None}


def apply(settings: Settings) -> Settings:
    draft = settings.draft_model or _named_draft(settings.vllm_args)
    files = {name: _file(name, given) for name, given in settings.model_files.items() if given is not None}
    if not files and PLACEHOLDER in json.dumps([settings.vllm_args, settings.env], default=str):
        raise Refusal(f"{PLACEHOLDER} stands for the folder of spark_model_files, and that lists no file.")
    return replace(settings, draft_model=draft, model_files=files)


def request(settings: Settings) -> Json:
    wanted = {"name": settings.model, "revision": settings.model_revision}
    return wanted | {"draft": settings.draft_model, "files": settings.model_files}


def _filled(value: Any, folder: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(entry, folder) for key, entry in value.items()}
    if isinstance(value, list):
        return [_filled(entry, folder) for entry in value]
    return value.replace(PLACEHOLDER, folder) if isinstance(value, str) else value


def placed(settings: Settings, model_path: str) -> Settings:
    """The settings with the places that the draft and the files have on the nodes."""
    options = _filled(settings.vllm_args, f"{model_path}/{EXTRA}")
    if settings.draft_model:
        options["spec-model" if options.get("spec-model") else "speculative-config.model"] = f"{model_path}/{DRAFT}"
    return replace(settings, vllm_args=options, env=_filled(settings.env, f"{model_path}/{EXTRA}"))
