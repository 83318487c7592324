---
- name: Load haproxy.cfg.j2 without the models that have been removed
  gb10.cluster._node:
    call: gateway.configure
    wanted: "{{ _preflight_plan.setup[inventory_hostname].settled_gateway }}"
    certificate: "{{ _preflight_inventory.settings | gb10.cluster._certificate }}"
  when: _preflight_plan.setup[inventory_hostname].settled_gateway is not none
