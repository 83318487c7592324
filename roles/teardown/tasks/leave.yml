---
- name: Note the machines that stay
  gb10.cluster._leaving:
    step: staying
    settings: "{{ _preflight_inventory.settings }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
  register: _teardown_staying

- name: Leave under the lock
  block:
    - name: Stop what is left of the old cluster
      ansible.builtin.import_tasks: halt.yml
      vars: {_gb10_phase: Stop}

    - name: Clean the node
      ansible.builtin.import_tasks: clean.yml

  always:
    - name: Let other runs in again
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock
      when: _teardown_halted | default({}) is reachable

- name: Say what is left to do
  gb10.cluster._leaving:
    step: removed
    settings: "{{ _preflight_inventory.settings }}"
    number: "{{ spark_node }}"
    halted: "{{ _teardown_halted }}"
    removed: "{{ _teardown_removed | default({}) }}"
    url: "{{ hostvars[_preflight_inventory.head]._preflight_plan.url }}"
    changed_keys: "{{ hostvars[_preflight_inventory.head]._node_base_keys.changing | default([]) }}"
