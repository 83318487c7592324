---
- name: Check the inventory
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: inventory

- name: See that the run covers the cluster
  gb10.cluster._leaving:
    step: before_stop
  run_once: true  # noqa: run-once[task]

- name: Recall what was decided
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: recall
  vars: {preflight_needs: all}

- name: Stop under the lock
  when: inventory_hostname not in _preflight_inventory.skipped
  block:
    - name: Stop the model
      ansible.builtin.import_tasks: halt.yml
      vars: {_gb10_phase: Stop}

  always:
    - name: Let other runs in again
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
      when: _teardown_halted | default({}) is reachable

- name: Say what has stopped
  gb10.cluster._leaving:
    step: stopped
    settings: "{{ _preflight_inventory.settings }}"
    halted: "{{ lookup('gb10.cluster._by_host', '_teardown_halted') }}"
  run_once: true  # noqa: run-once[task]
