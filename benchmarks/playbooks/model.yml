---
- name: Put the model on every node
  hosts: spark
  become: true
  gather_facts: false
  roles:
    - gb10.cluster.model
