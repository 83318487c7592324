---
- name: Check the inventory
  gb10.cluster._inventory:
    removing: "{{ _gb10_removing | default(false) }}"
  vars: {_gb10_phase: Check}
  run_once: true  # noqa: run-once[task]
  register: _preflight_inventory
