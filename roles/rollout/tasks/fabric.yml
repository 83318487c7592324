---
- name: See that all ranks have stopped
  ansible.builtin.import_tasks: step.yml

- name: Make the fabric's change
  ansible.builtin.include_role:
    name: gb10.cluster.qsfp_network
    tasks_from: at_restart
  when: _rollout_taken is not skipped
