---
- name: Read each node
  gb10.cluster._node:
    call: read.facts
    request: "{{ _preflight_inventory.request }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads(inventory_hostname) }}"
    owners_env: "{{ _preflight_inventory.settings | gb10.cluster._owners_envs(inventory_hostname) }}"
    keys: "{{ _preflight_inventory.settings | gb10.cluster._inventory_keys }}"
    is_head: "{{ inventory_hostname == _preflight_inventory.head }}"
  any_errors_fatal: false  # a node that is away leaves the play here
  when: inventory_hostname not in _preflight_inventory.skipped
  register: _preflight_observed

- name: Announce each node on its QSFP ports
  gb10.cluster._node:
    call: cables.announce
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  when: ansible_play_batch | length > 1 and _preflight_inventory.is_whole and _preflight_observed.facts is defined

- name: Listen for who is on the other end of each cable
  gb10.cluster._node:
    call: cables.listen
    run: "{{ _preflight_inventory.run }}"
    node: "{{ inventory_hostname }}"
  when: ansible_play_batch | length > 1 and _preflight_inventory.is_whole and _preflight_observed.facts is defined
  register: _preflight_cables
