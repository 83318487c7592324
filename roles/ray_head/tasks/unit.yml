---
- name: Describe ray-head to systemd
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unit
  vars:
    node_base_unit: ray-head
    node_base_description: Ray head for vLLM
