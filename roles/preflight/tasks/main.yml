---
- name: Check the inventory
  gb10.cluster._inventory:
    concerns: "{{ preflight_concerns }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_inventory

- name: Read each node
  gb10.cluster._observe:
    request: "{{ _preflight_inventory.request }}"
    downloads: "{{ lookup('gb10.cluster._private', 'downloads') }}"
    is_head: "{{ inventory_hostname == _preflight_inventory.head }}"
  any_errors_fatal: true
  register: _preflight_observed

- name: Announce each node on its QSFP ports
  gb10.cluster._wire:
    action: announce
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  any_errors_fatal: true
  when: groups.spark | length > 1

- name: Listen for who is on the other end of each cable
  gb10.cluster._wire:
    action: listen
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  any_errors_fatal: true
  when: groups.spark | length > 1
  register: _preflight_wire

- name: Make the plan
  gb10.cluster._plan:
    concerns: "{{ preflight_concerns }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_plan
