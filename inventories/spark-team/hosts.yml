---
# Three Sparks for a team: a large model on two of them, and two small ones on the third, all at one address.
# `gb10 use coder embed rerank` swaps the large one. See docs/guide/team.md.
spark:
  hosts:
    # Replace each ansible_host with the name or address that you use for SSH, on the LAN and not on the cable.
    spark1: {ansible_host: first.example, spark_node: 1}
    spark2: {ansible_host: second.example, spark_node: 2}
    spark3: {ansible_host: third.example, spark_node: 3}
  vars:
    spark_models:
      chat: {model: qwen3.5-122b-a10b-fp8, nodes: [spark1, spark2], aliases: [default]}
      coder:
        model: Qwen/Qwen3-Coder-30B-A3B-Instruct-FP8
        nodes: [spark1, spark2]
        aliases: [default]
        args: {enable-auto-tool-choice: true, tool-call-parser: qwen3_coder, moe-backend: triton}
      embed: {model: qwen3-embedding-0.6b, nodes: [spark3], memory: 0.1}
      rerank: {model: qwen3-reranker-0.6b, nodes: [spark3], memory: 0.1}
    spark_serve: [chat, embed, rerank]
    # `gb10 endpoint --for laptop` shows a key. Delete its line to revoke it.
    spark_api_keys:
      laptop: {}
      indexer: {models: [embed]}
      grafana: {access: metrics}
    # ansible_user: me
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
