import yaml
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible

FIRST = r"""# Für zwei Sparks
recipe_version: "1"
name: Heron
model: birds/Heron-9B
container: vllm-node
defaults:
  port: 9000
  tensor_parallel: 2
  max_model_len: 4096
  guesses: 3
env:
  HERON_FAST: 1
command: |
  vllm serve birds/Heron-9B \
    --host 0.0.0.0 --port {port} --distributed-executor-backend ray \
    -tp {tensor_parallel} \
    --max-model-len {max_model_len} \
    --speculative-config '{{"method":"mtp","num_speculative_tokens":{guesses}}}'
"""
FIRST_ARGV = [
    *("-tp", "2", "--max-model-len", "4096"),
    *("--speculative-config", '{"method":"mtp","num_speculative_tokens":3}'),
]


def write(folder, options="", **fields):
    path = folder / "heron.yaml"
    path.write_text(yaml.safe_dump({"model": "birds/Heron-9B", "command": f"vllm serve {{model}} {options}", **fields}))
    return path


def settings(path, count=2, removing=False, **variables):
    given = {f"spark_{name}": value for name, value in {"recipe": str(path), **variables}.items()}
    return from_ansible.checked({f"s{n}": {"spark_node": n, **given} for n in range(1, count + 1)}, [], removing)
