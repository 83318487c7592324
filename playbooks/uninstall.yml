---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Take gb10.cluster off all nodes
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - gb10.cluster.teardown
