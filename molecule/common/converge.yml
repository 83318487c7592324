---
- name: Set up the cluster
  ansible.builtin.import_playbook: gb10.cluster.site
