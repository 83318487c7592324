---
# Private: `gb10 endpoint` reads this play's result.
- name: Ask the head for its endpoint
  hosts: spark
  become: true
  gather_facts: false
  tasks:
    - name: Read the endpoint
      gb10.cluster._endpoint:
