---
# Private: `gb10 logs` puts its request into the folder _gb10_spool, and takes the lines from there.
- name: Read the nodes' journals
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

    - name: Relay the lines
      gb10.cluster._inspect:
        read: logs
        settings: "{{ _preflight_inventory.settings }}"
        spool: "{{ _gb10_spool }}"
      ignore_unreachable: true
