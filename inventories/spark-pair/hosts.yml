---
# Two Sparks joined by one QSFP cable, best from port 0 to port 1.
# Every variable is in docs/reference/variables.md.
spark:
  hosts:
    # Replace each ansible_host with the name or address that you use for SSH, on the LAN and not on the cable.
    spark1: {ansible_host: first.example, spark_node: 1}
    spark2: {ansible_host: second.example, spark_node: 2}
  vars:
    # A Hugging Face id, or a folder on spark1.
    spark_model: Qwen/Qwen3-4B-Instruct-2507
    # spark_vllm_args: {max-model-len: 32768}
    # ansible_user: me
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
