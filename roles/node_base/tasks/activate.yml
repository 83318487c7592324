---
# Each task ends on all nodes before the next begins, and a failure on one ends the play for all. So no rank starts
# while another still has the old release.
- name: Bring the units to the plan
  any_errors_fatal: true
  block:
    - name: Compare what runs with what is wanted
      gb10.cluster._deployment:
        action: compare
        units: "{{ node_base_units }}"
        wanted: "{{ _preflight_plan.nodes[inventory_hostname].deployment }}"
      register: _node_base_compared

    - name: Make way for the new deployment
      when:
        - not ansible_check_mode
        - >-
          'at_restart' in _preflight_plan.fabric_timing.values()
          or ansible_play_batch | map('extract', hostvars, ['_node_base_compared', 'stale']) | select | list | length > 0
      block:
        - name: Examine the release's kernels and packages
          gb10.cluster._examine:
            gate: true
            request: "{{ _preflight_plan.nodes[inventory_hostname].gate }}"
          register: _node_base_examined

        - name: Decide whether the release may run
          gb10.cluster._gate:
          run_once: true  # noqa: run-once[task]

        - name: Stop all ranks
          gb10.cluster._deployment:
            action: stop
            units: "{{ node_base_units }}"

    - name: Finish the fabric while nothing runs
      ansible.builtin.import_role:
        name: gb10.cluster.qsfp_network
        tasks_from: at_restart

    - name: Run the new deployment
      when: not ansible_check_mode
      block:
        - name: Switch to the new deployment
          gb10.cluster._deployment:
            action: switch
            units: "{{ node_base_units }}"
            wanted: "{{ _preflight_plan.nodes[inventory_hostname].deployment }}"
          when: _node_base_compared is changed  # noqa: no-handler

        - name: Start the units
          gb10.cluster._deployment:
            action: start
            units: "{{ node_base_units }}"
          register: _node_base_started

        - name: Wait for an answer
          gb10.cluster._ready_wait:
            units: "{{ node_base_units }}"
            watch: "{{ _node_base_started.watch }}"
            timeout: "{{ _preflight_plan.start_timeout }}"
