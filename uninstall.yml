---
- name: Uninstall the cluster
  ansible.builtin.import_playbook: gb10.cluster.uninstall
