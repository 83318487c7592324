---
- name: Start installing the release
  gb10.cluster._job:
    name: release
    spec: "{{ _preflight_plan.nodes[inventory_hostname].jobs.release }}"
    downloads: "{{ lookup('gb10.cluster._private', 'downloads') }}"
  when: "'release' in _preflight_plan.nodes[inventory_hostname].jobs"
