---
# A task ends on all nodes before the next begins. So no rank starts while another still has the old deployment.
- name: "{{ rollout_step.title }}"  # noqa: name[template]
  gb10.cluster._step:
    index: "{{ rollout_step.index }}"
    settings: "{{ _preflight_inventory.settings }}"
  register: _rollout_taken
