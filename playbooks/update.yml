---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Update the nodes' systems
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - role: gb10.cluster.maintenance
      maintenance_kind: update
