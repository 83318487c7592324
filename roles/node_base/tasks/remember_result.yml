---
- name: Tell each node that the run has succeeded
  gb10.cluster._memory:
    step: afterwards
    settings: "{{ _preflight_inventory.settings }}"
    slots: "{{ _preflight_plan.turns.first | selectattr('do', '==', 'serve') | map(attribute='slot') }}"
