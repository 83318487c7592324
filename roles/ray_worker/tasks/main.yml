---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [service]

- name: Carry the plan out under the lock
  block:
    - name: Prepare the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base

    - name: Hand out the secrets
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: credentials

    - name: Install the unit
      ansible.builtin.import_tasks: unit.yml

    - name: Run ray-worker
      ansible.builtin.import_role:
        name: gb10.cluster.rollout
      vars:
        rollout_units: [ray-worker]

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
