---
- name: Read the secrets that the nodes have
  gb10.cluster._credentials:
  no_log: true
  register: _node_base_credentials

- name: Give every node the same API key and Ray token
  gb10.cluster._credentials:
    wanted: "{{ lookup('gb10.cluster._private', 'credentials') }}"
