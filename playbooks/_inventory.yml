---
# A play on an empty group succeeds, so a mistyped -i would otherwise end with status 0.
- name: Check the inventory
  hosts: "{{ lookup('gb10.cluster._whole_run', 'localhost') }}"  # refuses options that would skip steps
  strategy: linear
  tags: [always]
  gather_facts: false
  become: false
  tasks:
    - name: Check the hosts and variables
      gb10.cluster._inventory:
        removing: "{{ _gb10_removing | default(false) }}"
