---
- name: Note the machines that stay
  gb10.cluster._leaving:
    step: staying
  register: _teardown_staying

- name: Stop what is left of the old cluster
  ansible.builtin.import_tasks: halt.yml

- name: Clean the node
  ansible.builtin.import_tasks: clean.yml

- name: Let other runs in again
  ansible.builtin.import_role:
    name: gb10.cluster.node_base
    tasks_from: unlock
  when: _teardown_halted is reachable

- name: Say what is left to do
  gb10.cluster._leaving:
    step: removed
