---
- name: Upgrade the cluster
  ansible.builtin.import_playbook: gb10.cluster.upgrade
