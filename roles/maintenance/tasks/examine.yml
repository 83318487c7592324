---
- name: Read the nodes again
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: read
  vars: {_gb10_phase: Gate}

- name: Decide what to ask of each node
  gb10.cluster._maintenance:
    step: ask_nodes
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
  run_once: true  # noqa: run-once[task]
  register: _maintenance_asked

- name: Check the nodes
  ansible.builtin.import_tasks: judge.yml
  vars: {maintenance_requests: "{{ _maintenance_asked.requests }}"}

- name: Build what a new Python or CUDA requires
  ansible.builtin.include_tasks: rebuild.yml
  when: _maintenance_asked.rebuilt | length > 0
