---
- name: Reboot the nodes
  ansible.builtin.import_playbook: gb10.cluster.reboot
