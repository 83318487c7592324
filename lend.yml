---
- name: Lend a node
  ansible.builtin.import_playbook: gb10.cluster.lend
