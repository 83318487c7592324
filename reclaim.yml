---
- name: Take a lent node back
  ansible.builtin.import_playbook: gb10.cluster.reclaim
