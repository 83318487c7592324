---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Diagnose the cluster
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - gb10.cluster.doctor
