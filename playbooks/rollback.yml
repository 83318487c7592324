---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Return to the deployment before this one
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Roll back under the lock
      block:
        - name: Roll back
          ansible.builtin.import_role:
            name: gb10.cluster.rollout
            tasks_from: rollback

      always:
        - name: Unlock
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: unlock
