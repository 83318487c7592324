---
- name: Start fetching the model
  gb10.cluster._node:
    call: job.start
    name: "{{ item }}"
    spec: "{{ _preflight_plan.nodes[inventory_hostname].jobs[item] }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads(inventory_hostname) }}"
  loop: "{{ _preflight_plan.nodes[inventory_hostname].jobs | select('match', 'model') }}"
