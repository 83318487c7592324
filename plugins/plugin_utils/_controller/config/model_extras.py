"""Handle a model's draft model, extra files and adapters. They are fetched, copied and pinned in its folder."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ....module_utils._node.base.owners_env import MODEL_FILES
from ....module_utils._node.model.model_source import CONSOLIDATED, SHARDS
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.paths import ADAPTERS, DRAFT, EXTRA
from .findings import Refusal
from .settings import ModelSettings

_LORA_RANKS = (16, 32, 64, 128, 256, 320, 512)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def _named_draft(options: Mapping[str, Any]) -> str | None:
    """Return the Hub model that the serve options name as a draft. It must be fetched before the start."""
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
            f"spark_model_files must give {name} a URL, the absolute path of a file or folder on the head, or "
            "{url: ..., sha256: ...} with 64 hexadecimal digits."
        )
    return {"url": place, "sha256": checksum or None}


def apply(settings: ModelSettings) -> ModelSettings:
    draft = settings.draft_model or _named_draft(settings.vllm_args)
    files = {name: _file(name, given) for name, given in settings.model_files.items() if given is not None}
    if not files and MODEL_FILES in json.dumps(
        [settings.vllm_args, settings.env, *(node.env for node in settings.nodes)], default=str
    ):
        raise Refusal(f"{MODEL_FILES} stands for the folder of spark_model_files, and that lists no file.")
    return replace(settings, draft_model=draft, model_files=files)


def _weights(options: Mapping[str, Any]) -> str:
    """Return which of a model's two sets of weights vLLM loads. `auto` prefers Mistral's set, if there is one."""
    load_format = str(options.get("load-format") or "auto").lower()
    if load_format == "auto":  # the names in the weights have to fit the configuration
        return SHARDS if options.get("config-format") == "hf" else CONSOLIDATED
    return CONSOLIDATED if load_format == "mistral" else SHARDS


def request(settings: ModelSettings) -> Json:
    wanted = {"name": settings.model, "revision": settings.model_revision, "weights": _weights(settings.vllm_args)}
    adapters = {"adapters": dict(settings.adapters)} if settings.adapters else {}
    return wanted | {"draft": settings.draft_model, "files": settings.model_files, **adapters}


def _filled(value: Any, folder: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(entry, folder) for key, entry in value.items()}
    if isinstance(value, list):
        return [_filled(entry, folder) for entry in value]
    return value.replace(MODEL_FILES, folder) if isinstance(value, str) else value


def _lora_options(settings: ModelSettings, model_path: str, rank: int) -> dict[str, Any]:
    """Return the options that serve the adapters. vLLM takes only certain limits for their rank."""
    given = settings.vllm_args.get("lora-modules") or []
    modules = [f"{name}={model_path}/{ADAPTERS}/{name}" for name in settings.adapters]
    limit = next((limit for limit in _LORA_RANKS if limit >= rank), rank)
    own = {"enable-lora": True, "lora-modules": [*(given if isinstance(given, list) else [given]), *modules]}
    return own | {"max-lora-rank": settings.vllm_args.get("max-lora-rank") or limit}


def _lora_slots(options: Mapping[str, Any]) -> dict[str, int]:
    """Return the option that lets all adapters run in one batch. vLLM refuses a value above max-cpu-loras."""
    modules, kept = options.get("lora-modules"), str(options.get("max-cpu-loras"))
    count = len(modules) if isinstance(modules, list) else 1
    count = min(count, int(kept)) if kept.isdecimal() else count
    return {"max-loras": count} if count > 1 and "max-loras" not in options else {}


def placed(settings: ModelSettings, model_path: str, lora_rank: int = 0) -> ModelSettings:
    """Put the nodes' paths of the draft, files and adapters into the options. Nodes fill in the variables later."""
    options = _filled(settings.vllm_args, f"{model_path}/{EXTRA}")
    if settings.adapters:
        options |= _lora_options(settings, model_path, lora_rank)
    options |= _lora_slots(options)
    if settings.draft_model:
        options["spec-model" if options.get("spec-model") else "speculative-config.model"] = f"{model_path}/{DRAFT}"
    return replace(settings, vllm_args=options)
