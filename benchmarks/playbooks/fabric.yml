---
- name: Set up the fabric
  hosts: spark
  become: true
  gather_facts: false
  roles:
    - gb10.cluster.qsfp_network
