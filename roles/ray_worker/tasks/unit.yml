---
- name: Describe ray-worker to systemd
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unit
  vars:
    node_base_unit: ray-worker
    node_base_description: Ray worker for vLLM
