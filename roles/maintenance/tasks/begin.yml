---
- name: Read the nodes
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: observe
  vars: {_gb10_phase: Check, preflight_concerns: []}

- name: Leave out the nodes that are lent
  ansible.builtin.include_role:
    name: gb10.cluster.preflight
    tasks_from: leave_out
  when: not _preflight_inventory.is_whole

- name: Keep other runs out
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: lock
