---
# A node that does not answer stays in the play, and the report calls it unknown.
- name: Look at the cluster
  ignore_unreachable: true
  check_mode: false
  block:
    - name: Read the nodes
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: observe
      vars: {preflight_needs: all, preflight_takes_limit: true}

    - name: Decide what to ask of each node
      gb10.cluster._check:
        step: ask
        settings: "{{ _preflight_inventory.settings }}"
        observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
      run_once: true  # noqa: run-once[task]
      register: _check_asked

    - name: Examine kernels, packages, host and paths
      gb10.cluster._node:
        call: examine.node
        request: "{{ _check_asked.nodes[inventory_hostname].examine }}"
      when: inventory_hostname in _check_asked.nodes
      failed_when: false
      register: _check_examined

    - name: Run code on the GPUs
      when: _check_asked.nodes[inventory_hostname].probe | default(none) is not none
      block:
        - name: Start the GPU probe
          gb10.cluster._node:
            call: examine.start_probe
            slot: "{{ _check_asked.nodes[inventory_hostname].probed_model }}"
            request: "{{ _check_asked.nodes[inventory_hostname].probe }}"
            script: "{{ lookup('ansible.builtin.file', 'gpu_probe.py') }}"

        - name: Collect the GPU probe's results
          gb10.cluster._node:
            call: examine.collect_probe
          register: _check_probed

    - name: Measure the links
      when: _check_asked.nodes[inventory_hostname].bandwidth | default(none) is not none
      block:
        - name: Start the bandwidth servers
          gb10.cluster._node:
            call: examine.serve_bandwidth
            request: "{{ _check_asked.nodes[inventory_hostname].bandwidth }}"

        - name: Measure each half
          gb10.cluster._node:
            call: examine.measure_bandwidth
            request: "{{ _check_asked.nodes[inventory_hostname].bandwidth }}"
          throttle: 1
          register: _check_measured

      always:
        - name: Stop the bandwidth servers
          gb10.cluster._node:
            call: examine.stop_bandwidth

- name: Report
  gb10.cluster._check:
    step: report
    settings: "{{ _preflight_inventory.settings }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
    examined: "{{ lookup('gb10.cluster._by_host', '_check_examined') }}"
    probed: "{{ lookup('gb10.cluster._by_host', '_check_probed') }}"
    measured: "{{ lookup('gb10.cluster._by_host', '_check_measured') }}"
  run_once: true  # noqa: run-once[task]
  register: _check_reported

- name: Note for the next site.yml which releases need the CUTLASS FP8 fallback
  gb10.cluster._node:
    call: examine.note_failed_probes
    request:
      releases: "{{ _check_reported.report.needs_fp8_fallback }}"
  ignore_unreachable: true
  when: _check_reported.report.needs_fp8_fallback | length > 0 and inventory_hostname not in _preflight_inventory.lent

- name: Fail if a check did
  ansible.builtin.fail:
    msg: A check failed, or could not be made. The report is above.
  run_once: true  # noqa: run-once[task]
  when: not _check_reported.report.ok
