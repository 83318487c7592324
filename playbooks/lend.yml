---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml
  vars:
    _gb10_about: lend

- name: Lend a node
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  vars:
    _gb10_about: lend
  tasks:
    - name: Lend
      ansible.builtin.import_role:
        name: gb10.cluster.maintenance
        tasks_from: lend
