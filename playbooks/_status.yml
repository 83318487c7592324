---
# Private: `gb10 status` reads this play's results.
- name: Ask each node what it is doing
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Check the inventory
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: inventory

    - name: Reach the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: route

    - name: Read the node's state
      gb10.cluster._inspect:
        read: status
        settings: "{{ _preflight_inventory.settings }}"
      timeout: 120
      ignore_unreachable: true
