"""Choose how a model is spread over the nodes, one GPU each, and tell whether it fits."""

import bisect
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..config import memory_budget
from ..config.serve_args import parse_count
from .model_shape import ModelShape, Obstacle

_GIB = 2**30
_LEAST_OVERHEAD = _GIB  # No engine runs in less, beside its weights.
_HIGHEST_ADVISED_FRACTION = 0.9  # The operating system lives in the same memory.
_MOST_ADVISED_NODES = 64
_DTYPE_BYTES = {"float32": 4, "float": 4}
_STORED_QUANTISATIONS = ("awq", "gptq", "modelopt", "compressed", "gguf", "quark", "wna16")


@dataclass(frozen=True)
class Split:
    """The parallel sizes, why they were chosen, and what the owner should know about memory."""

    tensor: int
    pipeline: int
    reason: str
    misfit: str | None = None
    warning: str | None = None


class UnsupportedSplit(ValueError):
    """Stock vLLM cannot split the model this way. A patched vLLM may still run it."""


def choose_split(
    config: Mapping[str, Any],
    weight_bytes: int,
    nodes: int,
    memory_bytes: int,
    options: Mapping[str, Any],
    tensor_only: bool = False,
    is_patched: bool = False,
    env: Mapping[str, str | None] | None = None,
) -> Split:
    """Pick the widest tensor split that the model allows, and pipeline the rest.

    `config` is the model's config.json, empty when not known yet; `options` are normalised serve options.
    Memory is judged only when both byte counts are known. Raises ValueError for sizes that cannot work, and
    UnsupportedSplit for those that the model does not allow, unless vLLM `is_patched`.
    """
    model = _Model(ModelShape(_overridden(config, options.get("hf-overrides"))), options, tensor_only)
    if nodes < 1 or nodes % model.copies:
        raise ValueError(
            f"data-parallel-size and prefill-context-parallel-size ask for {model.copies} equal groups, "
            f"which {nodes} nodes cannot form. Use a divisor of {nodes}."
        )
    ranks = nodes // model.copies
    tensor = _requested_tensor(model, ranks, is_patched)
    requested = tensor is not None
    if tensor is None:
        if not (workable := model.workable(ranks) or [ranks] * is_patched):
            raise UnsupportedSplit(
                f"The model cannot be split over {ranks} nodes: {model.refusal(ranks, 1)}, "
                f"and {model.refusal(1, ranks)}. {model.advice(ranks)}"
            )
        tensor = workable[0]
    pipeline = ranks // tensor

    misfit = warning = None
    if weight_bytes > 0 and memory_bytes > 0:
        misfit = _misfit(model, weight_bytes, nodes, memory_bytes)
        if setting := memory_budget.offload_setting(options, env or {}):
            misfit, warning = None, misfit and f"Unless {setting} keeps enough of the weights out of memory: {misfit}"
        elif not misfit:
            warning = _cache_warning(model, weight_bytes, memory_bytes, tensor, pipeline)
    if doubts := model.obstacles(tensor):
        warning = f"vLLM may refuse tensor parallel {tensor} for this model: {doubts[0].text}. {warning or ''}".strip()
    return Split(tensor, pipeline, _reason(model, tensor, pipeline, requested, bool(config)), misfit, warning)


def weights_on_a_node(config: Mapping[str, Any], stored: int, nodes: int, options: Mapping[str, Any]) -> float:
    """Estimate the bytes of a model's weights that each of its nodes holds."""
    model = _Model(ModelShape(_overridden(config, options.get("hf-overrides"))), options, False)
    return model.loaded_bytes(stored, nodes)


def longest_context(
    config: Mapping[str, Any], stored: int, memory: int, options: Mapping[str, Any], split: Split
) -> int | None:
    """Return the most tokens that one request could have; None if the size of the model's cache is not known."""
    model = _Model(ModelShape(_overridden(config, options.get("hf-overrides"))), options, False)
    if not (model.shape.context and model.cache_bytes(1, split.tensor, split.pipeline)):
        return None
    room = model.cache_room(stored, memory, split.tensor * split.pipeline)
    return model.longest(room, split.tensor, split.pipeline, model.shape.context)


@dataclass(frozen=True)
class _Model:
    """A model together with the options it is served with."""

    shape: ModelShape
    options: Mapping[str, Any]
    tensor_only: bool

    @property
    def copies(self) -> int:
        return (self.size("data-parallel-size") or 1) * (self.size("prefill-context-parallel-size") or 1)

    @property
    def fixed_cache(self) -> int:
        """Return the configured size of the KV cache in bytes, or 0. If it is set, vLLM ignores the memory fraction."""
        return _count("kv-cache-memory-bytes", self.options.get("kv-cache-memory-bytes") or 0)

    def budget(self, memory: int) -> tuple[float, str]:
        """Return the bytes available for the weights and the engine, and a description of the setting behind them."""
        if self.fixed_cache or self.options.get("num-gpu-blocks-override"):
            return memory - self.fixed_cache, f"a cache of a fixed size in {_gib(memory)}"
        if (given := self.options.get(memory_budget.GIBIBYTES)) is not None:
            return float(given) * _GIB, memory_budget.GIBIBYTES
        fraction = memory_budget.fraction(self.options)
        return fraction * memory, f"gpu-memory-utilization {fraction:g} of {_gib(memory)}"

    def cache_room(self, stored: int, memory: int, ranks: int) -> float:
        left = self.budget(memory)[0] - self.loaded_bytes(stored, ranks * self.copies) - _LEAST_OVERHEAD
        return self.fixed_cache or left

    def cache_bytes(self, tokens: int, tensor: int, pipeline: int) -> float:
        """Return the least KV cache, in bytes, that one node needs for one request; 0 if unknown."""
        kind = str(self.options.get("kv-cache-dtype") or "auto").lower()
        if kind == "auto" and any("kv_cache" in name and value for name, value in self.shape.quantisation.items()):
            kind = "fp8"
        known = (
            size
            for name, size in {"fp4": 0.5, "p8": 1, "int8": 1, "16": 2, "auto": self.value_bytes}.items()
            if name in kind
        )
        size = 0 if self.options.get("num-gpu-blocks-override") else next(known, 0)
        return self.shape.kv_values(tokens, tensor, pipeline) * size / (self.size("decode-context-parallel-size") or 1)

    def longest(self, room: float, tensor: int, pipeline: int, at_most: int) -> int:
        lengths = range(1, at_most + 1)
        return bisect.bisect_right(lengths, room, key=lambda tokens: self.cache_bytes(tokens, tensor, pipeline))

    @property
    def value_bytes(self) -> int:
        return _DTYPE_BYTES.get(str(self.options.get("dtype")), 2)

    def size(self, name: str) -> int | None:
        if (value := self.options.get(name)) is None:
            return None
        if not str(value).isdecimal() or int(value) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1; found {value!r}.")
        return int(value)

    def obstacles(self, tensor: int) -> list[Obstacle]:
        options = self.options
        return self.shape.obstacles(
            tensor,
            whole_experts=bool(options.get("enable-expert-parallel")),
            whole_encoders=bool(options.get("language-model-only")) or options.get("mm-encoder-tp-mode") == "data",
        )

    def refusal(self, tensor: int, pipeline: int) -> str | None:
        if pipeline > 1 and self.tensor_only:
            return "this cluster allows no pipeline stages"
        if 0 < self.shape.layers < pipeline:
            return f"its {self.shape.layers} layers cannot fill {pipeline} pipeline stages"
        return next((obstacle.text for obstacle in self.obstacles(tensor) if obstacle.certain), None)

    def workable(self, ranks: int) -> list[int]:
        """List the tensor sizes that can work on `ranks` nodes, best first."""
        sizes = [size for size in range(ranks, 0, -1) if ranks % size == 0 and not self.refusal(size, ranks // size)]
        return sorted(sizes, key=lambda size: bool(self.obstacles(size)))

    def advice(self, ranks: int) -> str:
        if sizes := self.workable(ranks):
            return "These would work: " + "; ".join(f"tensor {n} with pipeline {ranks // n}" for n in sizes) + "."
        counts = ", ".join(str(count) for count in range(1, 2 * ranks + 1) if self.workable(count))
        return f"Node counts that would work: {counts}."

    def loaded_bytes(self, stored: int, nodes: int) -> float:
        """Estimate, on the low side, the weights that each of `nodes` nodes holds."""
        method = str(self.options.get("quantization") or "").lower()
        if self.shape.quantisation or any(name in method for name in _STORED_QUANTISATIONS):
            scale = 1.0
        else:
            # vLLM casts, or quantises, while it loads.
            loaded = self.value_bytes if method in ("", "none") else 1 if "8" in method else 0.5
            scale = loaded / _DTYPE_BYTES.get(self.shape.dtype, 2)
        # Data-parallel groups share the experts, but each holds a whole dense model.
        return stored * scale / (nodes if self.shape.experts else nodes // self.copies)


def _overridden(config: Mapping[str, Any], overrides: object) -> Mapping[str, Any]:
    if isinstance(overrides, str):
        try:
            overrides = json.loads(overrides)
        except ValueError as error:
            raise ValueError(f"hf-overrides is not valid JSON: {error}.") from None
    if not isinstance(overrides, Mapping):
        return config
    merged = dict(config)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(config.get(key), Mapping)
        merged[key] = _overridden(config[key], value) if nested else value
    return merged


def _requested_tensor(model: _Model, ranks: int, is_patched: bool) -> int | None:
    given = {name: model.size(name) for name in ("tensor-parallel-size", "pipeline-parallel-size")}
    tensor, pipeline = given.values()
    if tensor is None and pipeline is None:
        return None
    tensor = tensor or ranks // (pipeline or 1)
    pipeline = pipeline or ranks // tensor
    if tensor * pipeline == ranks:
        problem = model.refusal(tensor, pipeline)
    else:
        problem = f"tensor times pipeline must equal the {ranks} node(s) that share one copy of the model"
    is_model_limit = tensor * pipeline == ranks and not (pipeline > 1 and model.tensor_only)
    if problem and not (is_model_limit and is_patched):
        asked = " with ".join(f"{name} {size}" for name, size in given.items() if size)
        raise (UnsupportedSplit if is_model_limit else ValueError)(
            f"{asked} cannot work for this model: {problem}. {model.advice(ranks)}"
        )
    return tensor


def _reason(model: _Model, tensor: int, pipeline: int, requested: bool, known: bool) -> str:
    ranks = tensor * pipeline
    if ranks == 1:
        return "One node runs the whole model."
    if requested:
        return f"Tensor parallel {tensor} and pipeline parallel {pipeline}, as the serve options ask."
    if not known:
        return f"Tensor parallel over all {ranks} nodes is assumed until the model's configuration has been read."
    if pipeline == 1:
        return f"Tensor parallel over all {ranks} nodes, so that every node works on every token."
    both = f"Tensor parallel {tensor} in each of " if tensor > 1 else ""
    why = model.obstacles(ranks)[0].text
    return f"{both}{pipeline} pipeline stages, because the model does not suit tensor parallel {ranks}: {why}."


def _misfit(model: _Model, stored: int, nodes: int, memory: int) -> str | None:
    budget, source = model.budget(memory)
    weights = model.loaded_bytes(stored, nodes)
    if weights + _LEAST_OVERHEAD <= budget:
        return None
    remedies = []
    fraction = math.ceil(100 * (weights + _LEAST_OVERHEAD) / memory) / 100
    if fraction <= _HIGHEST_ADVISED_FRACTION and not model.fixed_cache:
        remedies.append(f"a gpu-memory-utilization of at least {fraction:g}")
    for count in range(nodes + model.copies, _MOST_ADVISED_NODES + 1, model.copies):
        if model.loaded_bytes(stored, count) + _LEAST_OVERHEAD <= budget and model.workable(count // model.copies):
            remedies.append(f"at least {count} nodes")
            break
    remedies.append("a smaller or more strongly quantised model")
    return (
        f"The model does not fit on {nodes} node(s): its {_gib(stored)} of weights put {_gib(weights)} on each, "
        f"and the engine needs at least {_gib(_LEAST_OVERHEAD)} more, but {source} "
        f"allows {_gib(budget)}. It needs {', or '.join(remedies)}."
    )


def _cache_warning(model: _Model, stored: int, memory: int, tensor: int, pipeline: int) -> str | None:
    options = model.options
    length = options.get("max-model-len")
    if str(length).lower() in ("auto", "-1"):  # vLLM shortens the context until it fits.
        return None
    tokens = model.shape.context if length is None else _count("max-model-len", length)
    needed, room = model.cache_bytes(tokens, tensor, pipeline), model.cache_room(stored, memory, tensor * pipeline)
    if needed <= room:
        return None
    shorter = model.longest(room, tensor, pipeline, tokens)
    return (
        f"The KV cache for {tokens} tokens needs about {_gib(needed)} a node and at most {_gib(room)} is left, "
        f"so vLLM is unlikely to start. Set max-model-len to auto or below {shorter}, or give the cache more memory."
    )


def _count(name: str, value: object) -> int:
    try:
        return parse_count(value)
    except ValueError:
        raise ValueError(f"{name} must be a whole number such as 32768 or 32K; found {value!r}.") from None


def _gib(size: float) -> str:
    return f"{size / _GIB:.1f} GiB"
