---
- name: Roll the cluster back
  ansible.builtin.import_playbook: gb10.cluster.rollback
