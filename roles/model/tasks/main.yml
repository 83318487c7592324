---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [model]

- name: Carry the plan out under the lock
  block:
    - name: Prepare the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base

    - name: Move the store
      ansible.builtin.import_tasks: move.yml

    - name: Start the download
      ansible.builtin.import_tasks: start.yml

    - name: Wait for the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: await_staging

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
