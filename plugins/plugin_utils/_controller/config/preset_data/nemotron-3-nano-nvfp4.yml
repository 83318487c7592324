---
format: 1
model: cybermotaz/nemotron3-nano-nvfp4-w4a16
architectures: []  # NemotronHForCausalLM is older than its expert layers, so the name says nothing
size_gb: 19
fewest_nodes: 1
most_nodes: 1
oldest_vllm: 0.11.1
image: avarok/vllm-dgx-spark:v11
args:
  gpu-memory-utilization: 0.7
  max-model-len: 131072
  quantization: modelopt_fp4
  kv-cache-dtype: fp8
  trust-remote-code: true
  reasoning-parser: deepseek_r1
  enable-auto-tool-choice: true
  tool-call-parser: qwen3_coder
forms:
  - before: 0.17.0
    env: {VLLM_FLASHINFER_MOE_BACKEND: latency}
  # `latency` stands for flashinfer_trtllm, which newer releases refuse on any GPU outside the sm_100 family.
  # Owners' measured runs use Marlin, and one of them calls CUTLASS's experts silently wrong on sm_121.
  - since: 0.17.0
    args: {moe-backend: marlin}
  # vLLM's own CUTLASS is in its wheel. FlashInfer's, the default for NVFP4 linear layers, compiles 17 files.
  - since: 0.17.0
    before: 0.22.0
    runtime: venv
    env: {VLLM_NVFP4_GEMM_BACKEND: cutlass}
  - since: 0.22.0
    runtime: venv
    args: {linear-backend: cutlass}
reported: 67 tokens/s in that image, and 42 without CUDA graphs
