---
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Turn the Sparks into a vLLM cluster
  hosts: "{{ _gb10_hosts | default('spark') }}"  # remove_node.yml chooses others
  strategy: linear
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    # The order of all work. `gb10` shows each node's progress by the phase, which lasts until the next one is named.
    _gb10_order:
      - {work: leave_out, role: preflight, tasks: leave_out}
      - {work: consent, role: node_base, tasks: consent}
      - {work: lock, role: node_base, tasks: lock}
      - {work: prepare, role: node_base, tasks: prepare, phase: Prepare}
      # The downloads need only the LAN, so they begin before the fabric is there. Copies wait for `sharing`.
      - {work: store, role: model, tasks: move, phase: Prepare}
      - {work: release, role: vllm_env, tasks: start, phase: Prepare}
      - {work: nccl, role: nccl, tasks: start, phase: Prepare}
      - {work: model, role: model, tasks: start, phase: Prepare}
      - {work: firewall, role: firewall, tasks: apply, phase: Prepare}
      - {work: stop_for_fabric, role: qsfp_network, tasks: stop_models}
      - {work: fabric, role: qsfp_network, tasks: apply, phase: Fabric}
      - {work: ping, role: qsfp_network, tasks: ping, phase: Fabric}
      - {work: sharing, role: node_base, tasks: share, phase: Stage}
      - {work: firewall_units, role: firewall, tasks: units, phase: Stage}
      - {work: staging, role: node_base, tasks: wait, phase: Stage}
      - {work: keys, role: node_base, tasks: credentials, phase: Services}
      - {work: ray_head, role: ray_head, tasks: unit, phase: Services}
      - {work: ray_worker, role: ray_worker, tasks: unit, phase: Services}
      - {work: vllm_serve, role: vllm_serve, tasks: unit, phase: Services}
      - {work: gateway, role: gateway, tasks: apply, phase: Services}
      - {work: gateway_settings, role: gateway, tasks: configure, phase: Services}
      - {work: safeguards, role: safeguards, tasks: apply, phase: Services}
      - {work: watchdog, role: watchdog, tasks: apply, phase: Services}
      - {work: monitoring, role: monitoring, tasks: apply, phase: Services}
      # Where nothing has served yet, the services are set up while the nodes download and build.
      - {work: first_staging, role: node_base, tasks: wait, phase: Stage}
      - {work: remember, role: node_base, tasks: remember}
      - {work: rollout, role: rollout, tasks: main}
      - {work: remember_result, role: node_base, tasks: remember_result}
      - {work: firewall_cleanup, role: firewall, tasks: settle}
      - {work: gateway_cleanup, role: gateway, tasks: settle}
      - {work: address, role: gateway, tasks: address}
      - {work: watchdog_cleanup, role: watchdog, tasks: settle}
  tasks:
    - name: Offer the parts' tags to --list-tags
      ansible.builtin.meta: noop
      tags: [never, fabric, firewall, gateway, model, monitoring, nccl, qsfp_network, release, safeguards, service, vllm_env, vllm_serve, watchdog]

    - name: Check the inventory, and see which parts the tags select
      gb10.cluster._inventory:
        removing: "{{ _gb10_removing | default(false) }}"
        by_tags: true
      vars: {_gb10_phase: Check}
      run_once: true  # noqa: run-once[task]
      register: _preflight_inventory
      tags: [always]

    - name: Plan and carry out those parts
      when: _preflight_inventory.parts | length > 0
      tags: [always]  # the plan has only the work of those parts
      block:
        - name: Recall what was decided
          ansible.builtin.import_role:
            name: gb10.cluster.preflight
            tasks_from: recall
          vars: {_gb10_phase: Check}

        - name: Read the nodes
          ansible.builtin.import_role:
            name: gb10.cluster.preflight
            tasks_from: read
          vars: {_gb10_phase: Check}

        - name: Make the plan
          ansible.builtin.import_role:
            name: gb10.cluster.preflight
            tasks_from: plan

        - name: Carry the plan out
          block:
            - name: Do the work that the plan has
              ansible.builtin.include_role:
                name: gb10.cluster.{{ _gb10_part.role }}
                tasks_from: "{{ _gb10_part.tasks }}"
                rolespec_validate: false
              loop: "{{ _gb10_order | selectattr('work', 'in', _preflight_plan.work) }}"
              loop_control:
                loop_var: _gb10_part
                label: "{{ _gb10_part.work }}"

            - name: Show the endpoint
              gb10.cluster._show_endpoint:
                plan: "{{ _preflight_plan }}"
                kinds: "{{ _rollout_next.report.kinds }}"
              run_once: true  # noqa: run-once[task]
              when: "'rollout' in _preflight_plan.work and not ansible_check_mode and not _preflight_plan.stage_only"

          always:
            - name: Unlock
              ansible.builtin.import_role:
                name: gb10.cluster.node_base
                tasks_from: unlock
