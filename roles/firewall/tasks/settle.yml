---
- name: Stop letting in addresses that only the old deployment used
  gb10.cluster._node:
    call: fabric.load_firewall
    rules: "{{ _preflight_plan.setup[inventory_hostname].settled_rules }}"
  when: _preflight_plan.setup[inventory_hostname].settled_rules is not none
