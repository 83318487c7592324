---
- name: Read the nodes
  ansible.builtin.import_tasks: observe.yml

- name: Make the plan
  gb10.cluster._plan:
    settings: "{{ _preflight_inventory.settings }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
    parts: "{{ _preflight_parts | default(none) }}"  # those that the tags of site.yml select
    concerns: "{{ preflight_concerns }}"
    is_choosing: "{{ _gb10_choosing is defined }}"  # the run is that of `gb10 use`
  run_once: true  # noqa: run-once[task]
  register: _preflight_plan
