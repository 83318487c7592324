---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml
  vars:
    _gb10_removing: true

- name: Decide who leaves
  hosts: spark
  strategy: linear
  gather_facts: false
  any_errors_fatal: true
  vars:
    _gb10_removing: true
  tasks:
    - name: Confirm and divide the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.teardown
        tasks_from: divide

# This comes first, so that whatever forbids the smaller cluster is said while the old one still serves.
- name: Serve from the nodes that stay
  ansible.builtin.import_playbook: site.yml
  vars:
    _gb10_removing: true
    _gb10_hosts: _gb10_staying

- name: Take gb10.cluster off the node that leaves
  hosts: _gb10_leaving
  strategy: linear
  become: true
  gather_facts: false
  vars:
    _gb10_removing: true
  tasks:
    - name: Leave
      ansible.builtin.import_role:
        name: gb10.cluster.teardown
        tasks_from: leave
