---
- name: Bring the units to the plan
  any_errors_fatal: true
  block:
    - name: Begin the activation
      gb10.cluster._rollout:
        decision: begin
        units: "{{ node_base_units }}"
      run_once: true  # noqa: run-once[task]

    - name: Change to the planned deployment
      ansible.builtin.import_tasks: change.yml
