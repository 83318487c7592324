---
- name: Bring the units to the deployment before this one
  any_errors_fatal: true
  block:
    - name: Begin the rollback
      gb10.cluster._rollout:
        decision: begin_rollback
      run_once: true  # noqa: run-once[task]

    - name: Keep other runs out
      ansible.builtin.import_tasks: lock.yml

    - name: Read what the nodes have served
      gb10.cluster._step:
        step: survey

    - name: Choose the deployment to return to
      gb10.cluster._rollout:
        decision: choose_rollback
      run_once: true  # noqa: run-once[task]

    - name: Change to that deployment
      ansible.builtin.import_tasks: change.yml
