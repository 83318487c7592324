---
format: 1
model: google/gemma-4-31B-it
architectures: [Gemma4ForConditionalGeneration, Gemma4ForCausalLM]
size_gb: 63
fewest_nodes: 1
oldest_vllm: 0.19.0
args:
  gpu-memory-utilization: 0.55
  max-model-len: 8192
  max-num-seqs: 4
  reasoning-parser: gemma4
  enable-auto-tool-choice: true
  tool-call-parser: gemma4
reported: 3.8 tokens/s without CUDA graphs
