---
# Private: `gb10 init` reads this play's results.
- name: Try SSH and sudo on each node
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  vars:
    ansible_control_path: none  # a connection that is still open would hide that a password is needed
  tasks:
    - name: Reach the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: route

    - name: Read the machine's identity as root
      ansible.builtin.command:
        argv: [cat, /proc/sys/kernel/random/boot_id, /proc/sys/kernel/hostname]
      changed_when: false
      timeout: 120

    - name: Look for a cluster that the machine belongs to
      ansible.builtin.stat:
        path: /etc/gb10/api-key
        get_checksum: false
