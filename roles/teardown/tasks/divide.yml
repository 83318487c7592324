---
- name: Check the inventory
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: inventory

- name: Reach the nodes
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: route

- name: Confirm the removal
  gb10.cluster._leaving:
    step: confirm
    settings: "{{ _preflight_inventory.settings }}"
    over_fabric: "{{ lookup('gb10.cluster._by_host', '_preflight_over_fabric') }}"
  run_once: true  # noqa: run-once[task]
  register: _teardown_decided

- name: Tell the node that leaves from those that stay
  ansible.builtin.group_by:
    key: "{{ '_gb10_leaving' if inventory_hostname == _teardown_decided.leaver else '_gb10_staying' }}"
  changed_when: false

- name: Move the API's address to a node that stays
  ansible.builtin.include_role:
    name: gb10.cluster.gateway
    tasks_from: hand_over
    apply: {become: true, ignore_unreachable: true}
  vars:
    gateway_leaving: ["{{ _teardown_decided.leaver }}"]
  when: _teardown_decided.floats and not ansible_check_mode
