---
- name: Make the plan
  gb10.cluster._plan:
    settings: "{{ _preflight_inventory.settings }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
    parts: "{{ _preflight_inventory.parts }}"  # those that the tags of site.yml select
    concerns: "{{ _preflight_inventory.concerns }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_plan
