---
# Private: `gb10 logs` puts its request into the folder _gb10_spool, and takes the lines from there.
- name: Read the nodes' journals
  hosts: spark
  become: true
  gather_facts: false
  tasks:
    - name: Relay the lines
      gb10.cluster._inspect:
        read: logs
        spool: "{{ _gb10_spool }}"
      ignore_unreachable: true
