---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [fabric, firewall]

- name: Carry the plan out under the lock
  block:
    - name: Prepare the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base

    - name: Load the table
      ansible.builtin.import_tasks: apply.yml

    - name: Keep the table across reboots
      ansible.builtin.import_tasks: units.yml

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
