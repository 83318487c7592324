---
- name: See that the run covers the cluster
  gb10.cluster._inventory:
    concerns: []
  run_once: true  # noqa: run-once[task]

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
      register: _doctor_case

    - name: Read the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: observe

    - name: Decide which checks leave a serving model alone
      gb10.cluster._check:
        step: ask
        passive: true
      run_once: true  # noqa: run-once[task]
      register: _check_asked  # noqa: var-naming[no-role-prefix]

    - name: Examine kernels, packages, host and paths
      gb10.cluster._examine:
        request: "{{ _check_asked.nodes[inventory_hostname].examine }}"
      when: inventory_hostname in _check_asked.nodes
      register: _check_examined  # noqa: var-naming[no-role-prefix]

    - name: Judge the checks
      gb10.cluster._check:
        step: report
        passive: true
      run_once: true  # noqa: run-once[task]
      register: _doctor_checked

- name: Name the cause and write the bundle
  gb10.cluster._doctor:
  run_once: true  # noqa: run-once[task]
  register: _doctor_reported

- name: Fail if something is wrong
  ansible.builtin.fail:
    msg: The doctor found something wrong. The report is above.
  run_once: true  # noqa: run-once[task]
  when: not _doctor_reported.report.ok
