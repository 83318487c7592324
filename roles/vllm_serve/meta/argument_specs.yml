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
        description: What joins the nodes, Ray or vLLM's own multi-node mode. Unless this is set, a recipe chooses.
      spark_vllm_args:
        type: dict
        default: {}
        description: Any C(vllm serve) option by name. Mappings become JSON. C(gpu-memory-utilization) is 0.75 unless set.
      spark_env:
        type: dict
        default: {}
        no_log: true
        description: Variables for Ray and vLLM, over ours. V(null) removes one. A host may have its own mapping, which replaces the group's.
      spark_nodes_per_replica:
        type: int
        description: How many nodes serve one copy of the model. The default is all; fewer gives several copies behind one address.
      spark_engine_port:
        type: int
        default: 8871
        description: vLLM's own port, which only the nodes can reach.
      spark_start_timeout:
        type: int
        default: 3600
        description: Seconds that a start may take, counted from the last sign of compiling in its first 4 hours.
      spark_drain_timeout:
        type: int
        default: 300
        description: Seconds that a replica gets to finish its requests before it is stopped.
      spark_speed_margin:
        type: int
        default: 20
        description: By how many percent a change may lower the tokens per second of the same model on the same nodes.
      spark_known_answer:
        type: dict
        default: {prompt: The capital of France is, expect: Paris}
        description: A C(prompt), and the text to C(expect) in its continuation. A change is accepted only if the model gives it.
      spark_stage_only:
        type: bool
        default: false
        description: Stage and gate the change, and leave what serves alone. A later run without this switches.
