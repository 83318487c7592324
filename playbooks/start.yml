---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Start the models that were stopped
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - role: gb10.cluster.maintenance
      maintenance_kind: start
