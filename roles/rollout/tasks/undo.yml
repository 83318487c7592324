---
- name: Compare what runs with what was last accepted
  gb10.cluster._step:
    step: survey

- name: Decide which nodes return together
  gb10.cluster._rollout:
    decision: back
    settings: "{{ _preflight_inventory.settings }}"
  run_once: true  # noqa: run-once[task]
  register: _rollout_back

- name: Return the replicas
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ _rollout_back.batches }}"
  loop_control:
    loop_var: rollout_batch
    label: "{{ rollout_batch.nodes | join(', ') }}"

- name: Note that no change is under way
  gb10.cluster._step:
    step: settle
