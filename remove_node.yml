---
- name: Remove a node
  ansible.builtin.import_playbook: gb10.cluster.remove_node
