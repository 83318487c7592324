---
- name: Lend the node under the lock
  any_errors_fatal: true
  block:
    - name: Read the nodes, and keep other runs out
      ansible.builtin.import_tasks: begin.yml

    - name: Say what that takes down
      gb10.cluster._maintenance:
        step: plan_lending
        settings: "{{ _preflight_inventory.settings }}"
        observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
        caller: "{{ _gb10_caller | default('') }}"
      run_once: true  # noqa: run-once[task]
      register: _maintenance_lending

    - name: Carry that out
      when: not ansible_check_mode
      block:
        - name: Move the API's address to a node that stays
          ansible.builtin.include_role:
            name: gb10.cluster.gateway
            tasks_from: hand_over
          vars:
            gateway_leaving: ["{{ _maintenance_lending.node }}"]
          when: _maintenance_lending.floats

        - name: Drain and stop the replicas that use the node
          ansible.builtin.include_role:
            name: gb10.cluster.rollout
          vars:
            rollout_procedure: lend
            rollout_inputs: {node: "{{ _maintenance_lending.node }}", slots: "{{ _maintenance_lending.slots }}"}

        - name: Turn off its gateway, which no run keeps up to date
          ansible.builtin.systemd_service:
            name: "{{ item }}"
            state: stopped
            enabled: false
          loop: "{{ ['gb10-address', 'gb10-gateway', 'gb10-router'] | select('in', _preflight_observed.facts.setup.present) }}"
          when: _maintenance_lending.floats and inventory_hostname == _maintenance_lending.node

        - name: Store the decision
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: remember
          vars: {node_base_decided: "{{ _maintenance_lending.decided }}"}

        - name: Say that it is lent
          gb10.cluster._maintenance:
            step: lent
            settings: "{{ _preflight_inventory.settings }}"
          run_once: true  # noqa: run-once[task]
  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
      when: _preflight_inventory.settings is defined
