import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.serve_args import normalise, to_argv


@pytest.mark.parametrize(
    ("key", "value", "name", "result"),
    [
        ("--max-model-len", "32k", "max-model-len", "32k"),
        ("max_model_len", None, "max-model-len", None),
        ("-tp", 2, "tensor-parallel-size", 2),
        ("tensor-parallel", 2, "tensor-parallel-size", 2),
        ("device_memory_utilization", 0.5, "gpu-memory-utilization", 0.5),
        ("-O3", True, "optimization-level", 3),
        ("-O", 1, "optimization-level", 1),
        ("-cc.pass_config.fuse_x", "false", "compilation-config.pass_config.fuse_x", False),
        ("no-enforce-eager", True, "enforce-eager", False),
        ("no_enforce_eager", None, "enforce-eager", None),
        ("enforce_eager", "False", "enforce-eager", False),
        ("disable-prefix-caching", True, "enable-prefix-caching", False),
        ("enable-cascade-attn", True, "disable-cascade-attn", False),
        ("served-model-name", "true", "served-model-name", "true"),
        ("from-another-version", "true", "from-another-version", True),
    ],
)
def test_spellings_become_one_name(key, value, name, result):
    assert normalise({key: value}) == {name: result}
    assert normalise({name: result}) == {name: result}


@pytest.mark.parametrize(
    ("options", "argv"),
    [
        ({"port": 8000, "seed": 0, "dtype": None}, ["--port=8000", "--seed=0"]),
        ({"enforce-eager": True, "trust-remote-code": False}, ["--enforce-eager", "--no-trust-remote-code"]),
        ({"disable-log-stats": False, "hf-token": False, "ignore-patterns": []}, []),
        ({"response-role": True}, ["--response-role=true"]),
        ({"response-role": "--a_b.c '%h' \"$X\"\n"}, ["--response-role=--a_b.c '%h' \"$X\"\n"]),
        ({"hf-overrides": {"a": True}}, ['--hf-overrides={"a":true}']),
        ({"served-model-name": ["a", "b c"]}, ["--served-model-name", "a", "b c"]),
        ({"served-model-name": ["-a"]}, ["--served-model-name=-a"]),
        ({"allowed-origins": ["*"]}, ['--allowed-origins=["*"]']),
        ({"middleware": ["a.b", "c.d"]}, ["--middleware=a.b", "--middleware=c.d"]),
        ({"config": "a.yaml"}, ["--config", "a.yaml"]),
        ({"cc.x_y": False}, ["--compilation-config.x_y=false"]),
        ({"cc": {"a": [1]}, "cc.b.c": "1K", "cc.a+": "x"}, ['--compilation-config={"a":[1,"x"],"b":{"c":1024}}']),
    ],
)
def test_command_line(options, argv):
    assert to_argv(options) == argv


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tp": 2, "tensor_parallel_size": 2}, "twice, as 'tp' and 'tensor_parallel_size'"),
        ({"enforce-eager": True, "no-enforce-eager": True}, "twice"),
        ({"enforce-eager": "maybe"}, "true or false"),
        ({"no-port": True}, "takes a value"),
        ({"--port=1": True}, "name: value"),
        ({"served-model-name": ["a", "--b"]}, "Item 2"),
        ({"cc": 3, "cc.mode": 1}, "mapping"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        to_argv(options)
