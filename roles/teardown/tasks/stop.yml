---
- name: See that the run covers the cluster
  gb10.cluster._leaving:
    step: before_stop
  run_once: true  # noqa: run-once[task]

- name: Stop the model
  ansible.builtin.import_tasks: halt.yml

- name: Let other runs in again
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unlock
  when: _teardown_halted is reachable

- name: Say what has stopped
  gb10.cluster._leaving:
    step: stopped
  run_once: true  # noqa: run-once[task]
