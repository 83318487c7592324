---
- name: Remove a model that has left the inventory, except for its weights and logs
  gb10.cluster._teardown:
    action: retire
    model: "{{ rollout_turn.slot }}"
    keep_releases: "{{ _preflight_plan.models.values() | map(attribute='release') | list }}"
