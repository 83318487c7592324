import dataclasses

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, settings, variables
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from clusters import inventory


def test_every_declared_variable_is_a_setting():
    fields = {
        f"spark_{field.name}"
        for field in dataclasses.fields(settings.ModelSettings)
        if field.default is field.default_factory
    }
    assert fields - {"spark_nodes"} | {
        "spark_models",
        "spark_serve",
        "spark_only",
        "spark_use",
        "spark_as_of",
    } == variables.declared().keys() - {
        "spark_node",
        "spark_gpu_clock_limit",
    }


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("vllm_version", "v0.33.1", "0.33.1"),
        ("vllm_version", "0.30", "0.30.0"),
        ("vllm_version", " 0.35.0rc1\r", "0.35.0rc1"),
        ("vllm_version", None, "0.34.0"),
        ("api_port", "8001", 8001),
        ("skip_checks", "gpu, disk", ["gpu", "disk"]),
        ("skip_checks", "[gpu]", ["gpu"]),
        ("extra_packages", "a[x,y]>=1,<2,b", ["a[x,y]>=1,<2", "b"]),
        ("vllm_args", '{"--enforce_eager": "false"}', {"enforce-eager": False}),
        ("env", {"A": True, "B": 3, "C": None}, {"A": "1", "B": "3", "C": None}),
        ("model", "https://huggingface.co/Qwen/Qwen3-8B/", "Qwen/Qwen3-8B"),
    ],
)
def test_values_are_read_as_meant(name, given, meant):
    assert getattr(inventory(**{f"spark_{name}": given}).defaults, name) == meant


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"spark_vllm_version": 0.3}, "put it in quotes"),
        ({"spark_vllm_version": "latest"}, "exact version"),
        ({"spark_modle": "a/b"}, "Did you mean spark_model?"),
        ({"spark_vllm_verison": "0.34.0"}, "Did you mean spark_vllm_version?"),
        ({"SPARK_MODEL": "a/b"}, "Did you mean spark_model?"),
        ({"spark_executor": "mp"}, "takes only ray, native"),
        ({"spark_skip_checks": ["cabling"]}, "takes only platform"),
        ({"spark_api_port": 80}, "from 1024 to 65535"),
        ({"spark_model": "~/models/x"}, "absolute path"),
        ({"spark_fabric_network": "192.168.100.7"}, "/24s start"),
        ({"spark_vllm_args": {"port": 1}}, "set spark_api_port"),
        ({"spark_vllm_args": {"gpu_memory_utilization": 1.0}}, "below 1"),
        ({"spark_vllm_args": ["--enforce-eager"]}, "must be a mapping"),
        ({"spark_env": {"A B": 1}}, "name of a variable"),
    ],
)
def test_bad_values_get_one_message(given, words):
    with pytest.raises(Refusal) as refusal:
        inventory(**given)
    assert len(refusal.value.problems) == 1
    assert words in str(refusal.value)


def test_a_bad_secret_is_not_repeated():
    with pytest.raises(Refusal) as refusal:
        inventory(spark_api_key=123456789, spark_hf_token="hf_secret with space")
    assert len(refusal.value.problems) == 2
    assert "123456789" not in str(refusal.value)
    assert "hf_secret" not in str(refusal.value)


def test_all_problems_with_hosts_come_together():
    hosts = {"a": {"spark_node": 1}, "b": {"spark_node": "1"}, "c": {}, "d": {"spark_node": 0, "spark_model": "x/y"}}
    with pytest.raises(Refusal) as refusal:
        loading.load(hosts)
    for words in (
        "a and b both have",
        "c has no spark_node",
        "d has spark_node 0",
        "spark_model differs between a and d",
    ):
        assert words in str(refusal.value)


def test_the_lowest_number_is_the_head():
    assert loading.load({"a": {"spark_node": 7}, "b": {"spark_node": 3}}).names == ["b", "a"]
