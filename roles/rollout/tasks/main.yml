---
# The plan gives each model its turns. A turn's `do` names the file of its tasks.
- name: Bring the units to the plan
  any_errors_fatal: true
  block:
    - name: Begin the rollout
      gb10.cluster._rollout:
        decision: open
        settings: "{{ _preflight_inventory.settings }}"
      run_once: true  # noqa: run-once[task]

    - name: Give each model its turn
      ansible.builtin.include_tasks: "{{ rollout_turn.do | replace('gate', 'serve') }}.yml"
      loop: "{{ _preflight_plan.turns.first }}"
      loop_control:
        loop_var: rollout_turn
        label: "{{ rollout_turn.do }} {{ rollout_turn.title }}"

    - name: End the turns of several models
      ansible.builtin.include_tasks: conclude.yml
      when: (_preflight_plan.turns.first + _preflight_plan.turns.last) | selectattr('title') | list | length > 0
