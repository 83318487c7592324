---
# A step that fails on one node is noted and ends the later steps on all. The last task fails the play.
- name: Compare what runs with what is wanted
  gb10.cluster._step:
    step: survey

- name: Decide which nodes change together
  gb10.cluster._rollout:
    decision: forward
  run_once: true  # noqa: run-once[task]
  register: _node_base_forward

- name: Carry the change out
  when: not ansible_check_mode
  block:
    - name: Give requests again to replicas that an earlier run left drained
      gb10.cluster._step:
        step: admit

    - name: Gate the change before anything stops
      when: _node_base_forward.gated
      block:
        - name: Examine the release's kernels and packages, and rehearse its start
          gb10.cluster._examine:
            gate: true
            request: "{{ _preflight_plan.nodes[inventory_hostname].gate }}"
          register: _node_base_examined

        - name: Decide whether the release may run
          gb10.cluster._gate:
          run_once: true  # noqa: run-once[task]

    - name: Change the replicas
      ansible.builtin.include_tasks: batch.yml
      loop: "{{ _node_base_forward.batches }}"
      loop_control:
        loop_var: node_base_batch
        label: "{{ node_base_batch.nodes | join(', ') }}"

    - name: Accept the deployment, and prune older releases
      gb10.cluster._step:
        step: accept

    - name: Decide whether the change has to be undone
      gb10.cluster._rollout:
        decision: turn_back
      run_once: true  # noqa: run-once[task]
      register: _node_base_turn

    - name: Undo the change
      ansible.builtin.include_tasks: undo.yml
      when: _node_base_turn.returning

    - name: Say how the change has ended
      gb10.cluster._rollout:
        decision: report
      run_once: true  # noqa: run-once[task]
