---
- name: See that the run covers the cluster, and recall what was decided
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: begin
  vars: {preflight_needs: all}

# A node that does not answer, or cannot be read, stays in the play, and the report names it.
- name: Look at the cluster
  ignore_unreachable: true
  ignore_errors: true  # noqa: ignore-errors
  check_mode: false
  timeout: 600
  block:
    - name: Collect journals, logs and the watchdog's evidence
      gb10.cluster._inspect:
        read: case
        settings: "{{ _preflight_inventory.settings }}"
      when: inventory_hostname not in _preflight_inventory.skipped
      register: _doctor_case

    - name: Read the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: read

    - name: Decide which checks leave a serving model alone
      gb10.cluster._check:
        step: ask
        settings: "{{ _preflight_inventory.settings }}"
        observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
        passive: true
      run_once: true  # noqa: run-once[task]
      register: _doctor_asked

    - name: Examine kernels, packages, host and paths
      gb10.cluster._node:
        call: examine.node
        request: "{{ _doctor_asked.nodes[inventory_hostname].examine }}"
      when: inventory_hostname in _doctor_asked.nodes
      register: _doctor_examined

    - name: Judge the checks
      gb10.cluster._check:
        step: report
        settings: "{{ _preflight_inventory.settings }}"
        observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
        cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
        examined: "{{ lookup('gb10.cluster._by_host', '_doctor_examined') }}"
        passive: true
      run_once: true  # noqa: run-once[task]
      register: _doctor_checked

- name: Name the cause and write the bundle
  gb10.cluster._doctor:
    settings: "{{ _preflight_inventory.settings }}"
    cases: "{{ lookup('gb10.cluster._by_host', '_doctor_case') }}"
    checked: "{{ _doctor_checked }}"
  run_once: true  # noqa: run-once[task]
  register: _doctor_reported

- name: Fail if something is wrong
  ansible.builtin.fail:
    msg: The doctor found something wrong. The report is above.
  run_once: true  # noqa: run-once[task]
  when: not _doctor_reported.report.ok
