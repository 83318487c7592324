---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Return to the deployment before this one
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: inventory

    - name: See that the run covers the cluster, and names one model
      gb10.cluster._leaving:
        step: before_rollback
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]

    - name: Recall what was decided
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: recall

    - name: Leave out the nodes that are lent or away
      ansible.builtin.include_role:
        name: gb10.cluster.preflight
        tasks_from: leave_out
      when: not _preflight_inventory.is_whole

    - name: Roll back under the lock
      block:
        - name: Keep other runs out
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: lock

        - name: Roll back
          ansible.builtin.import_role:
            name: gb10.cluster.rollout
          vars: {rollout_procedure: rollback, rollout_inputs: {}}

      always:
        - name: Unlock
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: unlock
