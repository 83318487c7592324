---
- name: Begin the model's rollout
  gb10.cluster._rollout:
    decision: begin
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ rollout_turn }}"
    units: "{{ rollout_units }}"
  run_once: true  # noqa: run-once[task]

- name: Change to the planned deployment
  ansible.builtin.import_tasks: change.yml
