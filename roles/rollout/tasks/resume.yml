---
# A model was stopped to make room for one that has failed.
- name: Begin with a survey
  gb10.cluster._rollout:
    decision: begin_survey
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ rollout_turn }}"
  run_once: true  # noqa: run-once[task]

- name: Read what the nodes have of the model
  gb10.cluster._step:
    step: survey
  vars: {_gb10_phase: Return}

- name: Choose the deployment that last served
  gb10.cluster._rollout:
    decision: choose_rollback
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ rollout_turn }}"
  run_once: true  # noqa: run-once[task]

- name: Start that deployment
  ansible.builtin.import_tasks: change.yml
