---
- name: Check the inventory
  gb10.cluster._inventory:
    removing: "{{ _gb10_removing | default(false) }}"
    concerns: "{{ preflight_concerns }}"
    takes_limit: "{{ preflight_takes_limit | default(false) }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_inventory

- name: Recall what was decided
  ansible.builtin.import_tasks: recall.yml
