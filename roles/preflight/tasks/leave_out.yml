---
- name: Go on without the nodes that are away
  gb10.cluster._node:
    call: decisions.read
  any_errors_fatal: false
  when: inventory_hostname in _preflight_inventory.away

- name: Leave the lent nodes alone
  ansible.builtin.meta: end_host
  when: inventory_hostname in _preflight_inventory.skipped
