---
# Each task ends on all nodes before the next begins. So no rank starts while another still has the old deployment.
- name: Measure the old speed
  gb10.cluster._step:
    step: baseline
    batch: "{{ rollout_batch.index }}"

- name: Let the requests in flight finish
  gb10.cluster._step:
    step: drain
    batch: "{{ rollout_batch.index }}"

- name: Measure the old speed without clients
  gb10.cluster._step:
    step: drained_baseline
    batch: "{{ rollout_batch.index }}"

- name: Stop the ranks and switch them
  gb10.cluster._step:
    step: switch
    settings: "{{ _preflight_inventory.settings }}"
    # There is none in a rollback, and on a node that the model does not use.
    planned: "{{ _preflight_plan.models[rollout_turn.model].nodes[inventory_hostname].deployment | default(none) }}"
    batch: "{{ rollout_batch.index }}"
  register: _rollout_switched

- name: Finish the fabric while nothing runs
  ansible.builtin.include_role:
    name: gb10.cluster.qsfp_network
    tasks_from: at_restart
  vars: {_gb10_phase: Fabric}
  when: rollout_batch.fabric and _rollout_switched.done

- name: Start the ranks
  gb10.cluster._step:
    step: start
    batch: "{{ rollout_batch.index }}"
  vars: {_gb10_phase: Start}

- name: Wait for a right answer at the right speed
  gb10.cluster._step:
    step: prove
    batch: "{{ rollout_batch.index }}"
  vars: {_gb10_phase: Start}

- name: Give the replica requests
  gb10.cluster._step:
    step: admit
    batch: "{{ rollout_batch.index }}"
  vars: {_gb10_phase: Start}
