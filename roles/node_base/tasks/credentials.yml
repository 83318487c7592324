---
- name: Read the secrets that the nodes have
  gb10.cluster._credentials:
  no_log: true
  register: _node_base_credentials

- name: Give every node the same API key and Ray token
  gb10.cluster._credentials:
    wanted: >-
      {{ _preflight_inventory.settings
         | gb10.cluster._chosen_keys(lookup('gb10.cluster._by_host', '_node_base_credentials'), _preflight_plan.departed) }}

- name: Say which keys change
  gb10.cluster._keys:
    settings: "{{ _preflight_inventory.settings }}"
    held: "{{ lookup('gb10.cluster._by_host', '_node_base_credentials') }}"
    departed: "{{ _preflight_plan.departed }}"
  run_once: true  # noqa: run-once[task]
  register: _node_base_keys
