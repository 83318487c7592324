---
# A step that fails on one node is noted and ends the later steps on all. The last task fails the play.
- name: Compare what runs with what is wanted
  gb10.cluster._step:
    step: survey
    settings: "{{ _preflight_inventory.settings }}"
    # There is none in a rollback, and on a node that the model does not use.
    planned: "{{ _preflight_plan.models[rollout_turn.model].nodes[inventory_hostname].deployment | default(none) }}"
  vars: {_gb10_phase: Compare}

- name: Decide which nodes change together
  gb10.cluster._rollout:
    decision: forward
    turn: "{{ rollout_turn | default(none) }}"
    plan: "{{ _preflight_plan | default(none) }}"
    caller: "{{ _gb10_caller | default('') }}"
    settings: "{{ _preflight_inventory.settings }}"
  run_once: true  # noqa: run-once[task]
  register: _rollout_forward

- name: Carry the change out
  when: not ansible_check_mode
  block:
    - name: Give requests again to replicas that an earlier run left drained
      gb10.cluster._step:
        step: admit

    - name: Gate the change before anything stops
      vars: {_gb10_phase: Gate}
      when: _rollout_forward.gated
      block:
        - name: Examine the release's kernels and packages, and rehearse its start
          gb10.cluster._examine:
            action: release
            model: "{{ rollout_turn.slot }}"
            request: "{{ _preflight_plan.models[rollout_turn.model].nodes[inventory_hostname].gate }}"
            owners_env: "{{ _preflight_inventory.settings | gb10.cluster._owners_env(inventory_hostname, rollout_turn.model) }}"
          when: inventory_hostname in _preflight_plan.models[rollout_turn.model].nodes
          register: _rollout_examined

        - name: Decide whether the release may run
          gb10.cluster._release_checks:
            settings: "{{ _preflight_inventory.settings }}"
            title: "{{ rollout_turn.title }}"
            nodes: "{{ _preflight_plan.models[rollout_turn.model].nodes }}"
            examined: "{{ lookup('gb10.cluster._by_host', '_rollout_examined') }}"
          run_once: true  # noqa: run-once[task]

        - name: Note that a model which does not serve has passed
          gb10.cluster._step:
            step: note_gate

    - name: Tell the nodes how to end the change if this run is cut off
      gb10.cluster._step:
        step: announce

    - name: Change the replicas
      ansible.builtin.include_tasks: batch.yml
      vars: {_gb10_phase: Switch}
      loop: "{{ _rollout_forward.batches }}"
      loop_control:
        loop_var: rollout_batch
        label: "{{ rollout_batch.nodes | join(', ') }}"

    - name: Accept the deployment, and prune older releases
      gb10.cluster._step:
        step: accept

    - name: Decide whether the change has to be undone
      gb10.cluster._rollout:
        decision: turn_back
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]
      register: _rollout_turn

    - name: Undo the change
      ansible.builtin.include_tasks: undo.yml
      vars: {_gb10_phase: Return}
      when: _rollout_turn.returning

    - name: Tell the nodes that the change has ended
      gb10.cluster._step:
        step: close

    - name: Say how the change has ended
      gb10.cluster._rollout:
        decision: report
        turn: "{{ rollout_turn | default(none) }}"
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]
