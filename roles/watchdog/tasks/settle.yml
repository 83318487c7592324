---
- name: Remove the watchdog of a model that has left this node
  gb10.cluster._node:
    call: teardown.remove_watchdog
    slot: "{{ item }}"
  loop: "{{ _preflight_plan.setup[inventory_hostname].settled_watchdogs }}"
