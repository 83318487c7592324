---
- name: Restart the models
  ansible.builtin.import_playbook: gb10.cluster.restart
