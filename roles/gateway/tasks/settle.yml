---
- name: Load haproxy.cfg.j2 without the models that have been removed
  gb10.cluster._gateway:
    wanted: "{{ _preflight_plan.setup[inventory_hostname].settled_gateway }}"
    certificate: "{{ _preflight_inventory.settings | gb10.cluster._certificate }}"
  when: _preflight_plan.setup[inventory_hostname].settled_gateway is not none

- name: Remove the router, which only a gateway to several models has
  gb10.cluster._teardown:
    action: remove_service
    service: gb10-router
  when: "'gb10-router' in _preflight_plan.setup[inventory_hostname].removes"
