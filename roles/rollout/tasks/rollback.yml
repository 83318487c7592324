---
- name: Check the inventory
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: inventory

- name: Bring the units to the deployment before this one
  any_errors_fatal: true
  block:
    - name: Begin the rollback
      gb10.cluster._rollout:
        decision: begin_survey
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]

    - name: Reach the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: route

    - name: Keep other runs out
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: lock

    - name: Read what the nodes have served
      gb10.cluster._step:
        step: survey

    - name: Choose the deployment to return to
      gb10.cluster._rollout:
        decision: choose_rollback
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]

    - name: Change to that deployment
      ansible.builtin.import_tasks: change.yml
