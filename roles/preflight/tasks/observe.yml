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
  register: _preflight_observed

- name: Announce each node on its QSFP ports
  gb10.cluster._wire:
    action: announce
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  when: ansible_play_batch | length > 1 and _preflight_observed.facts is defined

- name: Listen for who is on the other end of each cable
  gb10.cluster._wire:
    action: listen
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  when: ansible_play_batch | length > 1 and _preflight_observed.facts is defined
  register: _preflight_wire
