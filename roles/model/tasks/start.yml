---
- name: Start fetching the model
  gb10.cluster._job:
    name: model
    spec: "{{ _preflight_plan.nodes[inventory_hostname].jobs.model }}"
    downloads: "{{ lookup('gb10.cluster._private', 'downloads') }}"
  when: "'model' in _preflight_plan.nodes[inventory_hostname].jobs"
