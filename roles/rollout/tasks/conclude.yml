---
- name: Decide what is left to stop, to remove or to start again
  gb10.cluster._rollout:
    decision: remaining
    settings: "{{ _preflight_inventory.settings }}"
    last: "{{ _preflight_plan.turns.last }}"
  run_once: true  # noqa: run-once[task]
  register: _rollout_remaining

- name: Give those models their turn
  ansible.builtin.include_tasks: "{{ rollout_turn.do }}.yml"
  loop: "{{ _rollout_remaining.turns }}"
  loop_control:
    loop_var: rollout_turn
    label: "{{ rollout_turn.do }} {{ rollout_turn.title }}"

- name: Say how the turns have ended
  gb10.cluster._rollout:
    decision: conclude
    settings: "{{ _preflight_inventory.settings }}"
  run_once: true  # noqa: run-once[task]
