---
- name: Diagnose the cluster
  ansible.builtin.import_playbook: gb10.cluster.doctor
