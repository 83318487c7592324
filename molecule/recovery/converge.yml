---
- name: Set up a pair with an impatient watchdog
  ansible.builtin.import_playbook: gb10.cluster.site
  vars:
    spark_watchdog_patience: 10
    spark_vllm_args: {max-num-seqs: 1}
    spark_env: {FAKE_VLLM_CHUNK_TOKENS: 8}
