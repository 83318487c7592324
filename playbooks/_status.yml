---
# Private: `gb10 status` reads this play's results.
- name: Ask each node what it is doing
  hosts: spark
  become: true
  gather_facts: false
  tasks:
    - name: Read the node's state
      gb10.cluster._inspect:
        read: status
      timeout: 120
      ignore_unreachable: true
