---
# Each task ends on all nodes before the next begins. So no rank starts while another still has the old deployment.
- name: Measure the old speed
  gb10.cluster._step:
    step: baseline
    batch: "{{ node_base_batch.index }}"

- name: Let the requests in flight finish
  gb10.cluster._step:
    step: drain
    batch: "{{ node_base_batch.index }}"

- name: Measure the old speed without clients
  gb10.cluster._step:
    step: drained_baseline
    batch: "{{ node_base_batch.index }}"

- name: Stop the ranks and switch them
  gb10.cluster._step:
    step: switch
    batch: "{{ node_base_batch.index }}"
  register: _node_base_switched

- name: Finish the fabric while nothing runs
  ansible.builtin.include_role:
    name: gb10.cluster.qsfp_network
    tasks_from: at_restart
  when: node_base_batch.fabric and _node_base_switched.done

- name: Start the ranks
  gb10.cluster._step:
    step: start
    batch: "{{ node_base_batch.index }}"

- name: Wait for a right answer at the right speed
  gb10.cluster._step:
    step: prove
    batch: "{{ node_base_batch.index }}"

- name: Give the replica requests
  gb10.cluster._step:
    step: admit
    batch: "{{ node_base_batch.index }}"
