---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Power the nodes off
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Power off
      ansible.builtin.import_role:
        name: gb10.cluster.maintenance
        tasks_from: poweroff
