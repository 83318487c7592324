---
- name: Start the models that were stopped
  ansible.builtin.import_playbook: gb10.cluster.start
