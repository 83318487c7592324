---
- name: Start apt in a unit that outlives the connection
  gb10.cluster._node:
    call: job.start
    name: update-install
    spec: "{{ _maintenance_decided.jobs[inventory_hostname] | combine({'install': true}) }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads }}"
  vars: {_gb10_phase: Update}
  when: inventory_hostname in maintenance_group.nodes and inventory_hostname in _maintenance_decided.jobs

- name: Wait for apt
  gb10.cluster._node:
    call: job.wait
    names: [update-install]
  when: inventory_hostname in maintenance_group.nodes and inventory_hostname in _maintenance_decided.jobs
  register: _maintenance_installed
  ignore_errors: true  # the next task says what the failure means for the cluster
  ignore_unreachable: true

- name: Stop here if the update has failed
  gb10.cluster._maintenance:
    step: judge_task
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    results: "{{ lookup('gb10.cluster._by_host', '_maintenance_installed') }}"
    failure: It was not updated.
  run_once: true  # noqa: run-once[task]
