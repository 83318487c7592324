---
- name: Check the inventory
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: inventory

- name: Reach the nodes
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: route

- name: Confirm the uninstall
  gb10.cluster._leaving:
    step: confirm
    settings: "{{ _preflight_inventory.settings }}"
    over_fabric: "{{ lookup('gb10.cluster._by_host', '_preflight_over_fabric') }}"
  run_once: true  # noqa: run-once[task]
  register: _teardown_decided

- name: Uninstall under the lock
  block:
    - name: Stop the model
      ansible.builtin.import_tasks: halt.yml
      vars: {_gb10_phase: Stop}

    - name: Clean the nodes
      ansible.builtin.import_tasks: clean.yml

  always:
    - name: Let other runs in again
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
      when: _teardown_halted | default({}) is reachable

- name: Say what is left
  gb10.cluster._leaving:
    step: uninstalled
    settings: "{{ _preflight_inventory.settings }}"
    halted: "{{ lookup('gb10.cluster._by_host', '_teardown_halted') }}"
    removed: "{{ lookup('gb10.cluster._by_host', '_teardown_removed') }}"
  run_once: true  # noqa: run-once[task]
