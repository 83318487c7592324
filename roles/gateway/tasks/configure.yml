---
- name: Give the gateway its configuration, keys and replicas
  gb10.cluster._node:
    call: gateway.configure
    wanted: "{{ _preflight_plan.setup[inventory_hostname].gateway }}"
    certificate: "{{ _preflight_inventory.settings | gb10.cluster._certificate }}"
  when: _preflight_plan.setup[inventory_hostname].gateway is not none
