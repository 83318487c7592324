---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Stop the model on all nodes
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Stop
      ansible.builtin.import_role:
        name: gb10.cluster.teardown
        tasks_from: stop
