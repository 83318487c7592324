---
- name: Read the nodes
  ansible.builtin.import_tasks: observe.yml

- name: Make the plan
  gb10.cluster._plan:
    concerns: "{{ preflight_concerns }}"
  run_once: true  # noqa: run-once[task]
  register: _preflight_plan
