---
# A play on an empty group succeeds, so a mistyped -i would otherwise end with status 0.
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  become: false
  tasks:
    - name: Check the hosts and variables
      gb10.cluster._inventory:
