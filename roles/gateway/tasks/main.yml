---
- name: Read the nodes and make the plan
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
  vars:
    preflight_concerns: [gateway]

- name: Carry the plan out under the lock
  block:
    - name: Prepare the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.node_base

    - name: Hand out the secrets
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: credentials

    - name: Install the gateway
      ansible.builtin.import_tasks: apply.yml

    - name: Give the API its floating address
      ansible.builtin.include_tasks: address.yml
      when: _preflight_plan.setup.values() | map(attribute='elects') is any

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
