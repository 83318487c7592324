---
- name: Reach the nodes
  ansible.builtin.import_tasks: route.yml

- name: Ask what the nodes remember
  gb10.cluster._memory:
    step: read
    needs: "{{ preflight_needs | default('some') }}"
    settings: "{{ _preflight_inventory.settings }}"
  no_log: true
  timeout: 120
  ignore_errors: true  # noqa: ignore-errors - a frozen node counts as away

- name: See which nodes are lent or away
  gb10.cluster._recall:
    inventory: "{{ _preflight_inventory }}"
    needs: "{{ preflight_needs | default('some') }}"  # with `all`, a silent node stays, and is reported
  run_once: true  # noqa: run-once[task]
  register: _preflight_inventory
