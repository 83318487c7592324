---
- name: Check the inventory
  gb10.cluster._inventory:
    removing: "{{ _gb10_removing | default(false) }}"
    concerns: "{{ preflight_concerns }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_inventory

- name: Read the nodes
  ansible.builtin.import_tasks: read.yml
