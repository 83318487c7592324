---
- name: Maintain the cluster under the lock
  any_errors_fatal: true
  block:
    - name: Read the nodes, and keep other runs out
      ansible.builtin.import_tasks: begin.yml

    - name: See what is left to do, and simulate the update
      gb10.cluster._node:
        call: maintain.status
        simulate: "{{ maintenance_kind == 'update' }}"
        firmware: "{{ _preflight_inventory.firmware }}"
        downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads }}"
      vars: {_gb10_phase: Plan}
      when: inventory_hostname not in _preflight_inventory.lent
      register: _maintenance_standing

    - name: Decide which nodes stop together
      gb10.cluster._maintenance:
        step: plan
        settings: "{{ _preflight_inventory.settings }}"
        kind: "{{ maintenance_kind }}"
        limit: "{{ groups._gb10_limited | default([]) if maintenance_kind == 'reboot' else [] }}"
        observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
        cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
        standings: "{{ lookup('gb10.cluster._by_host', '_maintenance_standing') }}"
        caller: "{{ _gb10_caller | default('') }}"
      run_once: true  # noqa: run-once[task]
      register: _maintenance_decided

    - name: Carry that out
      when: not ansible_check_mode
      block:
        - name: Store the decisions
          ansible.builtin.include_role:
            name: gb10.cluster.node_base
            tasks_from: remember
          when: _maintenance_decided.has_news

        - name: Download while the models serve
          ansible.builtin.include_tasks: download.yml
          when: inventory_hostname in _maintenance_decided.jobs

        - name: Start the gateway, if it was stopped
          ansible.builtin.systemd_service:
            name: "{{ item }}"
            state: started
          loop: [gb10-router, gb10-gateway, gb10-address]
          when: item in _preflight_observed.facts.setup.enabled and item not in _preflight_observed.facts.setup.active

        - name: Give each group its turn
          ansible.builtin.include_tasks: group.yml
          loop: "{{ _maintenance_decided.groups }}"
          loop_control:
            loop_var: maintenance_group
            index_var: maintenance_index
            label: "{{ maintenance_group.nodes | join(', ') }}"

        - name: Let requests load their models again
          gb10.cluster._node:
            call: maintain.allow_loads
            only: "{{ _preflight_inventory.only }}"
          when: maintenance_kind == 'start' and inventory_hostname not in _preflight_inventory.lent

        - name: Say what was done
          gb10.cluster._maintenance:
            step: conclude
            settings: "{{ _preflight_inventory.settings }}"
            decided: "{{ _maintenance_decided }}"
            observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
            cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
          run_once: true  # noqa: run-once[task]

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
      when: _preflight_inventory.settings is defined
