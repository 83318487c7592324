---
# Python lists the steps, and these files only loop over them. `rollout_procedure` names what to carry out.
- name: Change what serves
  any_errors_fatal: true
  block:
    - name: Begin the rollout
      gb10.cluster._rollout:
        begin: "{{ rollout_procedure | default('serve') }}"
        inputs: "{{ rollout_inputs | default({'plan': _preflight_plan, 'units': rollout_units | default(['ray-head', 'ray-worker', 'vllm-serve'])}) }}"
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]
      register: _rollout_next

    - name: Give each model its turn
      ansible.builtin.include_tasks: turn.yml
      loop: "{{ range(_rollout_next.turns) | reverse | list }}"
      loop_control:
        loop_var: rollout_turns_left
