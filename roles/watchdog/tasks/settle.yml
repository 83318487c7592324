---
- name: Remove the watchdog of a model that has left this node
  gb10.cluster._teardown:
    action: remove_service
    service: gb10-watchdog
    model: "{{ item }}"
  loop: "{{ _preflight_plan.setup[inventory_hostname].settled_watchdogs }}"
