---
# Four Sparks, each with one QSFP cable to a switch: see docs/guide/network.md.
# Every variable is in docs/reference/variables.md.
spark:
  hosts:
    # Replace each ansible_host with the name or address that you use for SSH, on the LAN and not on the cable.
    spark1: {ansible_host: first.example, spark_node: 1}
    spark2: {ansible_host: second.example, spark_node: 2}
    spark3: {ansible_host: third.example, spark_node: 3}
    spark4: {ansible_host: fourth.example, spark_node: 4}
  vars:
    # A Hugging Face id, or a folder on spark1.
    spark_model: Qwen/Qwen3-4B-Instruct-2507
    # Two copies of the model, each on two nodes: an upgrade then loses no request.
    spark_nodes_per_replica: 2
    # spark_vllm_args: {max-model-len: 32768}
    # ansible_user: me
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
