---
- name: Take the steps
  ansible.builtin.include_tasks: "{{ rollout_step.tasks }}"
  loop: "{{ _rollout_next.steps }}"
  loop_control:
    loop_var: rollout_step
    label: "{{ rollout_step.index }}"

- name: "{{ _rollout_next.then }}"  # noqa: name[template]
  gb10.cluster._rollout:
    settings: "{{ _preflight_inventory.settings }}"
    caller: "{{ _gb10_caller | default('') }}"
  run_once: true  # noqa: run-once[task]
  register: _rollout_next

# A new turn is left to the loop in main.yml, since Ansible cannot nest includes without end.
- name: Go on
  ansible.builtin.include_tasks: turn.yml
  when: _rollout_next.steps | length > 0 and not (_rollout_next.begins_turn and rollout_turns_left > 0)
