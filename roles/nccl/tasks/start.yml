---
- name: Start building NCCL
  gb10.cluster._node:
    call: job.start
    name: nccl
    spec: "{{ _preflight_plan.nodes[inventory_hostname].jobs.nccl }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads(inventory_hostname) }}"
  when: "'nccl' in _preflight_plan.nodes[inventory_hostname].jobs"
