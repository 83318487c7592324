---
- name: Ask before anything is lost
  gb10.cluster._leaving:
    step: confirm_losses
    settings: "{{ _preflight_inventory.settings }}"
    losses: "{{ _preflight_plan.losses }}"
    caller: "{{ _gb10_caller | default('') }}"
  run_once: true  # noqa: run-once[task]
  when: _preflight_plan.losses | length > 0
