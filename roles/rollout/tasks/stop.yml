---
# The model keeps its units, its deployment and its history.
- name: Begin with a survey
  gb10.cluster._rollout:
    decision: begin_survey
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ rollout_turn }}"
  run_once: true  # noqa: run-once[task]

- name: Read what the nodes have of the model
  gb10.cluster._step:
    step: survey
  vars: {_gb10_phase: Switch}

- name: Decide which replicas stop
  gb10.cluster._rollout:
    decision: stop
    settings: "{{ _preflight_inventory.settings }}"
  run_once: true  # noqa: run-once[task]

- name: Let the model's requests finish
  gb10.cluster._step:
    step: drain

- name: Stop the model's ranks
  gb10.cluster._step:
    step: stop

- name: Drop the model's routes
  gb10.cluster._step:
    step: admit

- name: Keep the watchdog from going on with an earlier change
  gb10.cluster._step:
    step: close

- name: Say that the model has stopped
  gb10.cluster._rollout:
    decision: report
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ rollout_turn }}"
  run_once: true  # noqa: run-once[task]
  when: not ansible_check_mode
