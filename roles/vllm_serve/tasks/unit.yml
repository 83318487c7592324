---
- name: Describe vllm-serve to systemd
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unit
  vars:
    node_base_unit: vllm-serve
    node_base_description: vLLM server
