---
format: 1
model: Qwen/Qwen3-Omni-30B-A3B-Instruct
architectures: [Qwen3OmniMoeForConditionalGeneration]
size_gb: 71
fewest_nodes: 1
oldest_vllm: 0.11.1
args:
  gpu-memory-utilization: 0.85
  max-model-len: 16384
  max-num-seqs: 16
reported: 28.2 tokens/s without CUDA graphs
