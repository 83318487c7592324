"""Read from a model's config.json how the model can be split, and how large its KV cache is."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")
_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads")
_KV_HEADS = (
    "n_head_kv",
    "num_kv_heads",
    "num_key_value_heads",
    "multi_query_group_num",
    "num_attention_groups",
    "kv_n_heads",
    "n_kv_heads",
)
_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_HIDDEN = ("hidden_size", "n_embd", "d_model", "dim")
_INTERMEDIATE = ("intermediate_size", "ffn_hidden_size", "n_inner", "ffn_dim")
_EXPERTS = ("num_experts", "moe_num_experts", "n_routed_experts", "num_local_experts")
_CONTEXT = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length")
_VOCABULARY_PADDING = 64
# A field that matches _ABOUT_ATTENTION may change the KV cache's size, unless it is _UNDERSTOOD or _WITHOUT_EFFECT.
_ABOUT_ATTENTION = re.compile(r"att(n|ention)|(^|_)kv|key_value|head|window|compress|index_|spars|swa|cla_|local|share")
_UNDERSTOOD = {
    *(*_HEADS, *_KV_HEADS, *_EXPERTS, "head_dim", "attention_head_dim", "kv_channels", "attn_config"),
    *("kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "qk_head_dim", "v_head_dim"),
    *("num_global_key_value_heads", "global_head_dim", "attention_k_eq_v"),
    *("sliding_window", "use_sliding_window", "max_window_layers", "sliding_window_pattern", "attention_chunk_size"),
    *("full_attention_interval", "attn_layer_period", "attn_layer_offset", "decoder_sparse_step"),
}
_WITHOUT_EFFECT = re.compile(
    r"bias|drop|softcap|scal|multiplier|norm|gate|rope|implementation|shared_(expert|intermediate|moe)|lm_head|bidirectional"
)
_RECURRENT = re.compile(r"^linear_|mamba|ssm")
_FULL, _WINDOWED = ("full_attention", "attention", "hybrid", "*"), ("sliding_attention", "chunked_attention")


@dataclass(frozen=True)
class Obstacle:
    """A reason against a tensor-parallel size. It is not `certain` when it affects only some kernels or models."""

    text: str
    certain: bool = True


class ModelShape:
    """A view of config.json in which a missing size is 0, and so rules out no split."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        levels = [config]
        while inner := next(filter(None, (_section(levels[0], key) for key in _NESTED)), None):
            levels.insert(0, inner)
        self._levels = levels
        self._text = {**_section(levels[0], "attn_config"), **_section(levels[0], "ffn_config"), **levels[0]}
        self.heads = self._size(*_HEADS)
        self.layers = self._size(*_LAYERS) or len(self._layer_kinds())
        self.experts = self._size(*_EXPERTS)
        self.context = self._size(*_CONTEXT)
        self.dtype = str(self._innermost("dtype") or self._innermost("torch_dtype") or "")
        self.quantisation = self._innermost_section("quantization_config")
        multi_query = self._text.get("multi_query") and not self._text.get("new_decoder_architecture")
        self._kv_heads = 1 if multi_query else self._size(*_KV_HEADS) or self.heads
        self._latent = self._size("kv_lora_rank")

    def obstacles(self, tensor: int, *, whole_experts: bool, whole_encoders: bool) -> list[Obstacle]:
        """List the obstacles to splitting every layer into `tensor` parts, the certain ones first."""
        if tensor == 1:
            return []
        found = [*self._head_obstacles(tensor), *self._width_obstacles(tensor, whole_experts)]
        for tower in () if whole_encoders else ("vision", "audio"):
            section = self._innermost_section(f"{tower}_config")
            heads = _size(section, *_HEADS, "encoder_attention_heads")
            if heads % tensor:
                found.append(Obstacle(f"its {heads} {tower} heads do not divide by {tensor}", certain=False))
        return sorted(found, key=lambda obstacle: not obstacle.certain)

    def unknown_attention(self) -> list[str]:
        """List the fields that may make the cache smaller in a way that `kv_values` does not know."""
        has_plan = self._layer_kinds() or self._size("full_attention_interval", "attn_layer_period")
        return [
            name
            for name, value in self._text.items()
            if value and name not in _UNDERSTOOD and not _WITHOUT_EFFECT.search(name)
            if (not has_plan if _RECURRENT.search(name) else _ABOUT_ATTENTION.search(name))
        ]

    def kv_values(self, tokens: int, tensor: int, pipeline: int) -> int:
        """Return the least number of values that one node caches for a request of `tokens` tokens; 0 if unknown."""
        if not self.heads or self.unknown_attention():
            return 0
        if self._latent:  # Latent attention keeps the whole compressed vector on every rank.
            local = whole = self._latent + self._size("qk_rope_head_dim")
        else:
            head = self._size("head_dim", "attention_head_dim", "kv_channels") or self._size(*_HIDDEN) // self.heads
            wide, few = (
                self._size("global_head_dim") or head,
                self._size("num_global_key_value_heads") or self._kv_heads,
            )
            local = (head + (self._size("v_head_dim") or head)) * max(1, self._kv_heads // tensor)
            whole = (wide + (self._size("v_head_dim") or wide)) * max(1, few // tensor)
        window = self._size("sliding_window", "attention_chunk_size") * (
            self._text.get("use_sliding_window") is not False
        )
        if kinds := self._layer_kinds():
            full, windowed = (sum(kind in group for kind in kinds) for group in (_FULL, _WINDOWED))
        elif pattern := self._size("sliding_window_pattern"):
            full = self.layers // pattern
            windowed = self.layers - full
        else:
            attending = self.layers // (self._size("full_attention_interval", "attn_layer_period") or 1)
            full, windowed = (0, attending) if window else (attending, 0)
        return (whole * full * tokens + local * windowed * min(tokens, window or tokens)) // pipeline

    def _head_obstacles(self, tensor: int) -> Iterator[Obstacle]:
        groups = self._size("n_groups", "mamba_n_groups", "mamba_num_groups")
        counts = {
            "attention heads": self.heads,
            "linear-attention key heads": self._size("linear_num_key_heads"),
            "linear-attention value heads": self._size("linear_num_value_heads"),
            "linear-attention heads": _size(_section(self._text, "linear_attn_config"), "num_heads"),
            "Mamba heads": self._size("mamba_num_heads", "mamba_n_heads", "n_mamba_heads"),
            "Mamba groups": groups if groups > 1 else 0,
        }
        for what, count in counts.items():
            if count % tensor:
                yield Obstacle(f"its {count} {what} do not divide by {tensor}")
        if not self._latent and self._kv_heads % tensor and tensor % self._kv_heads:
            yield Obstacle(f"its {self._kv_heads} KV heads can be neither divided nor copied evenly over {tensor}")

    def _width_obstacles(self, tensor: int, whole_experts: bool) -> Iterator[Obstacle]:
        vocabulary = math.ceil(self._size("vocab_size") / _VOCABULARY_PADDING) * _VOCABULARY_PADDING
        if vocabulary % tensor:
            yield Obstacle(f"its padded vocabulary of {vocabulary} does not divide by {tensor}")
        if 0 < self.experts < tensor:
            yield Obstacle(f"its {self.experts} experts are fewer than {tensor}", certain=whole_experts)

        dense, expert = self._size(*_INTERMEDIATE), 0
        if self.experts:
            expert = self._size("moe_intermediate_size") or dense
            if not (self._size("first_k_dense_replace") or self._text.get("mlp_only_layers")):
                dense = self._size("intermediate_size_mlp")
        shared = self._size("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size")
        block, strict = self._quantisation_block()
        for what, width, strict_here in (
            ("intermediate size", dense, strict),
            ("shared expert size", shared, strict),
            ("expert size", 0 if whole_experts else expert, False),  # Some expert kernels pad or regroup.
        ):
            if width % tensor:
                yield Obstacle(f"its {what} of {width} does not divide by {tensor}")
            elif width % block == 0 and (width // tensor) % block:
                text = f"its {what} of {width}, cut in {tensor}, breaks the quantisation blocks of {block}"
                yield Obstacle(text, certain=strict_here)

    def _quantisation_block(self) -> tuple[int, bool]:
        """Return how many weights share a quantisation scale, and whether vLLM always refuses to split such a block."""
        groups = _section(self.quantisation, "config_groups")
        schemes = [self.quantisation, *(_section(_section(groups, name), "weights") for name in groups)]
        for scheme in schemes:
            block = scheme.get("weight_block_size") or scheme.get("block_structure")
            if isinstance(block, list) and all(isinstance(side, int) and side > 0 for side in block):
                return math.lcm(*block), True
        return max(_size(scheme, "group_size", "q_group_size") for scheme in schemes) or 1, False

    def _layer_kinds(self) -> list[str]:
        for key in ("layer_types", "layers_block_type", "hybrid_override_pattern"):
            if isinstance(kinds := self._text.get(key), list | str):
                return list(kinds)
        return []

    def _size(self, *names: str) -> int:
        return _size(self._text, *names)

    def _innermost(self, key: str) -> Any:
        return next((level[key] for level in self._levels if level.get(key)), None)

    def _innermost_section(self, key: str) -> Mapping[str, Any]:
        return next(filter(None, (_section(level, key) for level in self._levels)), {})


def _section(config: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = config.get(key)
    return section if isinstance(section, Mapping) else {}


def _size(config: Mapping[str, Any], *names: str) -> int:
    for name in names:
        value = config.get(name)
        if isinstance(value, list) and all(isinstance(item, int) for item in value):
            value = math.gcd(*value)  # One size for each layer: a split has to suit them all.
        if isinstance(value, int) and value > 0:
            return value
    return 0
