---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [fabric]

- name: Prepare the nodes
  ansible.builtin.import_role:
    name: gb10.cluster.node_base

- name: Set the safeguards
  ansible.builtin.import_tasks: apply.yml
