---
- name: Send a full-size packet over every path
  gb10.cluster._node:
    call: fabric.ping
    paths: "{{ _preflight_plan.nodes[inventory_hostname].paths }}"
  when: not (ansible_check_mode and _preflight_plan.changes_fabric)
