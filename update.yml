---
- name: Update the nodes' systems
  ansible.builtin.import_playbook: gb10.cluster.update
