import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.split import choose_split
from hypothesis import given
from hypothesis import strategies as st

GIB = 2**30
SMALL = {
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
}
LARGE = {
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "num_hidden_layers": 80,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "max_position_embeddings": 131072,
}
FP8 = {"quantization_config": {"weight_block_size": [128, 128]}}
MOE = {**LARGE, **FP8, "num_experts": 128, "moe_intermediate_size": 768}


def split(config, nodes, gib=1, tensor_only=False, **options):
    options = {"gpu-memory-utilization": 0.75} | {key.replace("_", "-"): value for key, value in options.items()}
    return choose_split(config, gib * GIB, nodes, 120 * GIB, options, tensor_only)


@pytest.mark.parametrize(("nodes", "sizes"), [(1, (1, 1)), (2, (1, 2)), (3, (3, 1)), (6, (3, 2))])
def test_the_lab_model_fits_a_tenth_of_a_small_machine(nodes, sizes):
    result = choose_split(SMALL, 270_000_000, nodes, 24 * GIB, {"gpu-memory-utilization": 0.1})
    assert (result.tensor, result.pipeline, result.misfit, result.warning) == (*sizes, None, None)


@pytest.mark.parametrize(
    ("config", "nodes", "tensor", "why"),
    [
        ({**LARGE, "num_key_value_heads": 2}, 4, 4, "all 4 nodes"),
        ({"num_attention_heads": 12, "num_key_value_heads": 4}, 3, 1, "4 KV heads"),
        ({"num_attention_heads": 12, "num_key_value_heads": 4, "kv_lora_rank": 512}, 3, 3, "all 3 nodes"),
        ({**SMALL, "vocab_size": 151936}, 3, 1, "vocabulary of 151936"),
        ({**LARGE, "linear_num_key_heads": 2}, 4, 2, "2 linear-attention key heads"),
        ({**LARGE, "mamba_num_heads": 64, "n_groups": 2}, 4, 2, "2 Mamba groups"),
        ({**LARGE, "mamba_num_heads": 64, "n_groups": 1}, 4, 4, "all 4 nodes"),
        ({**LARGE, **FP8, "intermediate_size": 384}, 2, 1, "blocks of 128"),
        (MOE, 4, 2, "expert size of 768"),
        ({"text_config": SMALL, "vision_config": {"num_heads": 16}}, 3, 1, "16 vision heads"),
        ({"thinker_config": {"text_config": SMALL}}, 2, 1, "9 attention heads"),
        ({"llm_config": SMALL}, 2, 1, "9 attention heads"),
        ({"n_head": 25, "n_layer": 48}, 2, 1, "25 attention heads"),
        ({}, 4, 4, "assumed"),
    ],
)
def test_the_widest_tensor_split_is_chosen_and_explained(config, nodes, tensor, why):
    result = split(config, nodes)
    assert (result.tensor, result.pipeline) == (tensor, nodes // tensor)
    assert why in result.reason


def test_options_change_the_split():
    assert split(MOE, 4, enable_expert_parallel=True).tensor == 4
    assert split({**SMALL, "vision_config": {"num_heads": 16}}, 3, mm_encoder_tp_mode="data").tensor == 3
    assert split(LARGE, 4, data_parallel_size=2).tensor == 2
    assert split(LARGE, 4, pipeline_parallel_size="2").tensor == 2
    assert split(LARGE, 4, tensor_parallel_size=1).pipeline == 4
    assert split(LARGE, 2, hf_overrides='{"num_attention_heads": 9}').tensor == 1


def test_a_doubtful_size_is_allowed_with_a_warning():
    assert "may refuse" in split(MOE, 4, tensor_parallel_size=4).warning
    assert split(MOE, 4, tensor_only=True).tensor == 4


@pytest.mark.parametrize(
    ("config", "nodes", "options", "message"),
    [
        (SMALL, 2, {"tensor_parallel_size": 2}, "9 attention heads.*tensor 1 with pipeline 2"),
        ({}, 2, {"tensor_parallel_size": 4}, "equal the 2 node.*tensor 2 with pipeline 1"),
        ({}, 2, {"pipeline_parallel_size": 4}, "equal the 2 node"),
        ({}, 2, {"tensor_parallel_size": 1, "pipeline_parallel_size": 1}, "equal the 2 node"),
        ({}, 2, {"tensor_parallel_size": True}, "whole number"),
        ({}, 3, {"data_parallel_size": 2}, "divisor of 3"),
        ({"n_layer": 1}, 2, {"pipeline_parallel_size": 2}, "1 layers"),
        (SMALL, 4, {"tensor_only": True}, "no pipeline stages.*would work: 1, 3"),
        (SMALL, 1, {"max_model_len": "long"}, "max-model-len"),
    ],
)
def test_impossible_requests_are_refused(config, nodes, options, message):
    with pytest.raises(ValueError, match=message):
        split(config, nodes, **options)


def test_a_misfit_gives_the_numbers_and_the_remedies():
    misfit = split(LARGE, 2, gib=200).misfit
    for part in ("200.0 GiB", "100.0 GiB", "90.0 GiB", "at least 0.85", "at least 3 nodes"):
        assert part in misfit
    assert split(LARGE, 2, gib=200, gpu_memory_utilization=0.85).misfit is None


def test_weights_are_counted_as_they_are_loaded():
    assert split(LARGE, 1, gib=140, quantization="fp8").misfit is None
    assert split({**LARGE, "torch_dtype": "float32"}, 1, gib=140).misfit is None
    assert split({**LARGE, **FP8}, 1, gib=140, quantization="fp8").misfit
    assert split(LARGE, 2, gib=140, data_parallel_size=2).misfit
    assert split(MOE, 2, gib=140, data_parallel_size=2).misfit is None


def test_a_context_too_long_for_the_cache_warns():
    assert "131072 tokens needs about 40.0 GiB" in split(LARGE, 1, gib=60).warning
    for options in ({"max_model_len": "32k"}, {"max_model_len": -1}, {"kv_cache_dtype": "fp8"}):
        assert split(LARGE, 1, gib=60, **options).warning is None
    hybrid = {**LARGE, "layer_types": ["linear_attention", "full_attention"] * 40}
    assert split(hybrid, 1, gib=60).warning is None


@given(st.integers(1, 128), st.integers(1, 16), st.integers(1, 8))
def test_every_node_is_used_and_the_heads_divide(heads, kv_heads, nodes):
    result = split({"n_head": heads, "num_kv_heads": kv_heads, "n_layer": 8}, nodes)
    assert result.tensor * result.pipeline == nodes
    assert heads % result.tensor == 0
    assert kv_heads % result.tensor == 0 or result.tensor % kv_heads == 0
