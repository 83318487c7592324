---
- name: Read the secrets that the nodes have
  gb10.cluster._node:
    call: keys.read
  no_log: true
  register: _node_base_credentials

- name: Give every node the same API keys and Ray token
  gb10.cluster._keys:
    settings: "{{ _preflight_inventory.settings }}"
    held: "{{ lookup('gb10.cluster._by_host', '_node_base_credentials') }}"
    departed: "{{ _preflight_plan.departed }}"
  register: _node_base_keys
