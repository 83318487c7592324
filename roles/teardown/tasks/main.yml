---
- name: Confirm the uninstall
  gb10.cluster._leaving:
    step: confirm_uninstall
  run_once: true  # noqa: run-once[task]
  register: _teardown_decided

- name: Stop the model
  ansible.builtin.import_tasks: halt.yml

- name: Clean the nodes
  ansible.builtin.import_tasks: clean.yml

- name: Let other runs in again
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unlock
  when: _teardown_halted is reachable

- name: Say what is left
  gb10.cluster._leaving:
    step: uninstalled
  run_once: true  # noqa: run-once[task]
