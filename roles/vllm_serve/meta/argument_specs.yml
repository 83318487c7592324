---
argument_specs:
  main:
    short_description: Run vLLM under systemd, and wait until the model has answered
    description: Needs the release, the model and, with the Ray executor, both Ray roles.
    options:
      spark_executor:
        type: str
        default: ray
        choices: [ray, native]
        description: What joins the nodes, Ray or vLLM's own multi-node mode.
      spark_vllm_args:
        type: dict
        default: {}
        description: Any C(vllm serve) option by name. Mappings become JSON. C(gpu-memory-utilization) is 0.75 unless set.
      spark_env:
        type: dict
        default: {}
        no_log: true
        description: Variables for Ray and vLLM on every node, over ours. V(null) removes one.
      spark_api_port:
        type: int
        default: 8000
        description: The port of the OpenAI-compatible API on the head.
      spark_api_key:
        type: str
        no_log: true
        description: The API key. By default one is generated once and kept on the nodes.
      spark_start_timeout:
        type: int
        default: 3600
        description: Seconds that a start may take. A first start compiles kernels for 4 to 15 minutes, and longer for some models.
