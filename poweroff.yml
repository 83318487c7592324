---
- name: Power the nodes off
  ansible.builtin.import_playbook: gb10.cluster.poweroff
