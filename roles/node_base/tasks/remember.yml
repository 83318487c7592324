---
- name: Tell each node what was decided
  gb10.cluster._memory:
    step: before
    settings: "{{ _preflight_inventory.settings }}"
    values: "{{ node_base_decided | default({}) }}"
