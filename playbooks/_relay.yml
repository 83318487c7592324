---
# Private: `gb10 init`, `backup`, `restore` and `usage` call the nodes through the socket _gb10_socket, since secrets pass.
- name: Call the nodes for the command
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Reach the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: route

    - name: Relay the call
      gb10.cluster._memory:
        step: relay
        socket: "{{ _gb10_socket }}"
      no_log: true
