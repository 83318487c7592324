---
format: 1
model: Qwen/Qwen3-Embedding-0.6B
architectures: []  # it has a chat model's
size_gb: 2
fewest_nodes: 1
most_nodes: 1
oldest_vllm: 0.11.0
args:
  gpu-memory-utilization: 0.1
  runner: pooling
  max-model-len: 8192
