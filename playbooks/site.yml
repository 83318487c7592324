---
# `gb10` shows each node's progress by _gb10_phase. A task without one goes on with the phase before it.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Turn the Sparks into a vLLM cluster
  hosts: "{{ _gb10_hosts | default('spark') }}"  # remove_node.yml chooses others
  strategy: linear
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: See which parts the tags select
      gb10.cluster._selection:
      run_once: true  # noqa: run-once[task]
      register: _gb10_selected
      tags: [always]

    - name: Read the nodes and make the plan
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
      vars:
        _gb10_phase: Check
        preflight_concerns: "{{ _gb10_selected.concerns }}"
        _preflight_parts: "{{ _gb10_selected.parts }}"
      when: _gb10_selected.parts | length > 0
      tags: [always]

    - name: Carry the plan out
      when: _gb10_selected.parts | length > 0
      block:
        - name: Prepare the nodes
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
          vars: {_gb10_phase: Prepare}
          tags: [always]

        - name: Close our ports to the LAN
          ansible.builtin.import_role:
            name: gb10.cluster.firewall
            tasks_from: apply
          vars: {_gb10_phase: Prepare}
          when: not _preflight_plan.stage_only
          tags: [firewall, service, vllm_serve]

        - name: Stop the model, because addresses that it uses have to change
          gb10.cluster._deployment:
            step: stop
            request: {units: [ray-head, ray-worker, vllm-serve], every_model: true}
          when: "'after_stop' in _preflight_plan.fabric_timing.values()"
          tags: [fabric, qsfp_network]

        - name: Set up the fabric
          ansible.builtin.import_role:
            name: gb10.cluster.qsfp_network
            tasks_from: apply
          vars: {_gb10_phase: Fabric}
          tags: [fabric, qsfp_network]

        - name: Move the weights' store
          ansible.builtin.include_role:
            name: gb10.cluster.model
            tasks_from: store
            apply: {tags: [model]}
          vars: {_gb10_phase: Stage}
          when: _preflight_plan.nodes[inventory_hostname].store_move is not none
          tags: [model]

        - name: Build NCCL
          ansible.builtin.import_role:
            name: gb10.cluster.nccl
            tasks_from: start
          vars: {_gb10_phase: Stage}
          tags: [nccl, release, vllm_env]

        - name: Install the release
          ansible.builtin.import_role:
            name: gb10.cluster.vllm_env
            tasks_from: start
          vars: {_gb10_phase: Stage}
          tags: [release, vllm_env]

        - name: Fetch the model
          ansible.builtin.import_role:
            name: gb10.cluster.model
            tasks_from: start
          vars: {_gb10_phase: Stage}
          tags: [model]

        - name: Wait for all three
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: await_staging
          vars: {_gb10_phase: Stage}
          tags: [always]

        - name: Install the services
          vars: {_gb10_phase: Services}
          when: not _preflight_plan.stage_only
          block:
            - name: Hand out the secrets
              ansible.builtin.import_role:
                name: gb10.cluster.node_base
                tasks_from: credentials
              tags: [gateway, service, vllm_serve]

            - name: Install Ray's head
              ansible.builtin.import_role:
                name: gb10.cluster.ray_head
                tasks_from: unit
              tags: [service, vllm_serve]

            - name: Install Ray's workers
              ansible.builtin.import_role:
                name: gb10.cluster.ray_worker
                tasks_from: unit
              tags: [service, vllm_serve]

            - name: Install the server
              ansible.builtin.import_role:
                name: gb10.cluster.vllm_serve
                tasks_from: unit
              tags: [service, vllm_serve]

            - name: Run the gateway
              ansible.builtin.import_role:
                name: gb10.cluster.gateway
                tasks_from: apply
              tags: [gateway, service, vllm_serve]

            - name: Set up the safeguards
              ansible.builtin.import_role:
                name: gb10.cluster.safeguards
                tasks_from: apply
              tags: [safeguards]

            - name: Run the watchdog
              ansible.builtin.import_role:
                name: gb10.cluster.watchdog
                tasks_from: apply
              tags: [watchdog]

            - name: Run the metrics service, and monitoring
              ansible.builtin.import_role:
                name: gb10.cluster.monitoring
                tasks_from: apply
              tags: [monitoring]

        - name: Serve
          ansible.builtin.import_role:
            name: gb10.cluster.rollout
          vars:
            rollout_units: [ray-head, ray-worker, vllm-serve]
          tags: [service, vllm_serve]

        - name: Close what only the old deployment needed
          ansible.builtin.import_role:
            name: gb10.cluster.firewall
            tasks_from: settle
          when: not _preflight_plan.stage_only
          tags: [service, vllm_serve]

        - name: Drop what only the removed models needed of the gateway
          ansible.builtin.import_role:
            name: gb10.cluster.gateway
            tasks_from: settle
          when: not _preflight_plan.stage_only
          tags: [service, vllm_serve]

        - name: Give the API its floating address
          ansible.builtin.include_role:
            name: gb10.cluster.gateway
            tasks_from: address
            apply: {tags: [gateway, service, vllm_serve]}
          when: not _preflight_plan.stage_only and _preflight_plan.setup.values() | map(attribute='elects') is any
          tags: [gateway, service, vllm_serve]

        - name: Stop watching what has moved away
          ansible.builtin.import_role:
            name: gb10.cluster.watchdog
            tasks_from: settle
          when: not _preflight_plan.stage_only
          tags: [service, vllm_serve]

        - name: Show the endpoint
          gb10.cluster._show_endpoint:
            plan: "{{ _preflight_plan }}"
            kinds: "{{ _rollout_next.report.kinds }}"
          run_once: true  # noqa: run-once[task]
          when: not ansible_check_mode and not _preflight_plan.stage_only
          tags: [service, vllm_serve]

      always:
        - name: Unlock
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: unlock
          tags: [always]
