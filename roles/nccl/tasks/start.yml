---
- name: Start building NCCL
  gb10.cluster._job:
    name: nccl
    spec: "{{ _preflight_plan.nodes[inventory_hostname].jobs.nccl }}"
    downloads: "{{ lookup('gb10.cluster._private', 'downloads') }}"
  when: "'nccl' in _preflight_plan.nodes[inventory_hostname].jobs"
