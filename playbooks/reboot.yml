---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

# The gateway drains a node's replicas, and its peers stop with it. So --limit chooses what reboots, and no more.
- name: Note the nodes that --limit has chosen
  hosts: spark
  strategy: linear
  gather_facts: false
  tasks:
    - name: Note the node
      ansible.builtin.group_by:
        key: _gb10_limited
      changed_when: false
      when: ansible_limit is defined

- name: Reboot the nodes
  hosts: "{{ lookup('gb10.cluster._whole_run', 'spark', despite_limit=true) }}"
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - role: gb10.cluster.maintenance
      maintenance_kind: reboot
