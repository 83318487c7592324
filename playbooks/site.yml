---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Turn the Sparks into a vLLM cluster
  hosts: "{{ _gb10_hosts | default('spark') }}"  # remove_node.yml plays this on the nodes that stay
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Read the nodes and make the plan
      ansible.builtin.import_role:
        name: gb10.cluster.preflight

    - name: Carry the plan out
      block:
        - name: Prepare the nodes
          ansible.builtin.import_role:
            name: gb10.cluster.node_base

        - name: Close our ports to the LAN
          ansible.builtin.import_role:
            name: gb10.cluster.firewall
            tasks_from: apply
          when: not _preflight_plan.stage_only

        - name: Stop the model, because addresses that it uses have to change
          gb10.cluster._deployment:
            step: stop
            request: {units: [ray-head, ray-worker, vllm-serve]}
          when: "'after_stop' in _preflight_plan.fabric_timing.values()"

        - name: Set up the fabric
          ansible.builtin.import_role:
            name: gb10.cluster.qsfp_network
            tasks_from: apply

        - name: Build NCCL
          ansible.builtin.import_role:
            name: gb10.cluster.nccl
            tasks_from: start

        - name: Install the release
          ansible.builtin.import_role:
            name: gb10.cluster.vllm_env
            tasks_from: start

        - name: Fetch the model
          ansible.builtin.import_role:
            name: gb10.cluster.model
            tasks_from: start

        - name: Wait for all three
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: await_staging

        - name: Install the services
          when: not _preflight_plan.stage_only
          block:
            - name: Hand out the secrets
              ansible.builtin.import_role:
                name: gb10.cluster.node_base
                tasks_from: credentials

            - name: Install Ray's head
              ansible.builtin.import_role:
                name: gb10.cluster.ray_head
                tasks_from: unit

            - name: Install Ray's workers
              ansible.builtin.import_role:
                name: gb10.cluster.ray_worker
                tasks_from: unit

            - name: Install the server
              ansible.builtin.import_role:
                name: gb10.cluster.vllm_serve
                tasks_from: unit

            - name: Run the gateway
              ansible.builtin.import_role:
                name: gb10.cluster.gateway
                tasks_from: apply

            - name: Set up the safeguards
              ansible.builtin.import_role:
                name: gb10.cluster.safeguards
                tasks_from: apply

            - name: Run the watchdog
              ansible.builtin.import_role:
                name: gb10.cluster.watchdog
                tasks_from: apply

        - name: Serve
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: activate
          vars:
            node_base_units: [ray-head, ray-worker, vllm-serve]

        - name: Close what only the old deployment needed
          ansible.builtin.import_role:
            name: gb10.cluster.firewall
            tasks_from: settle
          when: not _preflight_plan.stage_only

        - name: Show the endpoint
          gb10.cluster._farewell:
          run_once: true  # noqa: run-once[task]
          when: not ansible_check_mode and not _preflight_plan.stage_only

      always:
        - name: Unlock
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: unlock
