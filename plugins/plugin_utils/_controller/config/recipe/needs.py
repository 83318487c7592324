"""Find what a recipe's options need besides the model, since nothing is downloaded when vLLM starts."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .. import serve_args

_LOADERS = {
    "bitsandbytes": "bitsandbytes",
    "fastsafetensors": "fastsafetensors",
    "instanttensor": "instanttensor",
    "runai_streamer": "runai-model-streamer",
    "runai_streamer_sharded": "runai-model-streamer",
    "tensorizer": "tensorizer",
}
_SPECULATIVE = "speculative-config"
_HUB_OPTIONS = ("tokenizer", "hf-config-path", "lora-modules")
_FILE = re.compile(r"[\w./-]+\.(jinja2?|j2|py|json|ya?ml)")


def loader(options: Mapping[str, Any]) -> str | None:
    """Return the package that --load-format needs."""
    return _LOADERS.get(str(options.get("load-format")).lower())


def draft(options: Mapping[str, Any], model: str) -> tuple[dict[str, Any], str | None]:
    """Return the options with all speculative settings in one mapping, and the draft model that they name."""
    parts = {name: value for name, value in options.items() if name.partition(".")[0] == _SPECULATIVE}
    given = {name: value for name, value in parts.items() if value is not None}
    if not given and not options.get("spec-model"):
        return dict(options), None
    config = serve_args.mapping(given, _SPECULATIVE)
    others = {name: value for name, value in options.items() if name not in parts}
    if others.get("spec-model"):
        config["model"] = others.pop("spec-model")
    named = str(config.get("model") or "")
    if named == model and "mtp" in str(config.get("method") or others.get("spec-method")):
        del config["model"]  # vLLM then takes the served model's folder
        named = ""
    return {**others, _SPECULATIVE: config}, named if "/" in named else None


def unmet(options: Mapping[str, Any], has_scripts: bool) -> Iterator[str]:
    """Yield a warning for each file or draft revision that the options need and that will not be fetched."""
    for name, value in options.items():
        for text in map(str, value if isinstance(value, list) else [value]):
            hub = name in _HUB_OPTIONS and re.fullmatch(r"([\w.-]+=)?\w[\w.-]*/[\w.-]+", text)
            if hub or (re.match(r"https?://", text) and re.search(r"(template|plugin|config)$", name)):
                yield (
                    f"Its --{name} would be downloaded at the start, and a start downloads nothing. List the files in "
                    f"spark_model_files, and give their place as {name} in spark_vllm_args."
                )
            elif not has_scripts and _FILE.fullmatch(text):
                yield (
                    f"Its --{name} is the file {text}, which does not come with it. Unless the image has the file, "
                    f"list it in spark_model_files and set {name} in spark_vllm_args to {{model_files}}/NAME."
                )
    config = options.get(_SPECULATIVE)
    if isinstance(config, dict) and config.get("revision"):
        yield f"It pins its draft model to {config['revision']}, and the draft model is fetched at its main branch."


def unknown_options(options: Mapping[str, Any]) -> Iterator[str]:
    if names := sorted({name.partition(".")[0] for name in options} - {*serve_args.KNOWN}):
        listed = ", ".join(f"--{name}" for name in names)
        yield f"Stock vLLM 0.34 refuses {listed}, so it needs its own image, with spark_runtime: container."
