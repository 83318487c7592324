---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [watchdog]

- name: Carry the plan out under the lock
  block:
    - name: Prepare the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base

    - name: Hand out the secrets
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: credentials

    - name: Install the watchdog
      ansible.builtin.import_tasks: apply.yml

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
