---
# What the Sparks should be. After an edit, run `gb10 up`; `gb10 plan` shows what it means.
spark:
  hosts:
    # The lowest spark_node is the head. A node keeps its number for good.
    spark1: {ansible_host: 198.51.100.11, ansible_user: me, spark_node: 1}
    spark2: {ansible_host: 198.51.100.12, ansible_user: you, ansible_port: 2222, spark_node: 2}
  vars:
    # A preset from `gb10 models`, a Hugging Face id, or a folder on spark1.
    spark_model: Qwen/Qwen3-8B
    # spark_vllm_args: {max-model-len: 32768}
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
