---
- name: Ping over the fabric, and hold the releases' kernels against the driver
  gb10.cluster._node:
    call: maintain.examine
    request: "{{ maintenance_requests[inventory_hostname] }}"
  when: inventory_hostname in maintenance_group.nodes
  register: _maintenance_examined
  ignore_errors: true  # the next task says what the failure means for the cluster
  ignore_unreachable: true

- name: Stop here if a node is not fit to serve
  gb10.cluster._maintenance:
    step: judge_nodes
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    results: "{{ lookup('gb10.cluster._by_host', '_maintenance_examined') }}"
    failure: It could not be checked.
  run_once: true  # noqa: run-once[task]
