---
# Private: `gb10 acceptance` kills one rank, to see the watchdog bring its replica back.
- name: Kill a rank
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Reach the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: route

    - name: Kill the processes of this node's last unit
      gb10.cluster._node:
        call: step.take
        step: kill
        request: {}
