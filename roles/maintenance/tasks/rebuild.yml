---
- name: Plan the new releases
  gb10.cluster._maintenance:
    step: plan_rebuild
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    observed: "{{ lookup('gb10.cluster._by_host', '_preflight_observed') }}"
    cables: "{{ lookup('gb10.cluster._by_host', '_preflight_cables') }}"
  run_once: true  # noqa: run-once[task]
  register: _maintenance_rebuild

- name: Stage them
  vars: {_gb10_phase: Stage}
  block:
    - name: Prepare for the jobs
      ansible.builtin.import_tasks: for_jobs.yml

    - name: Install the new Python's headers and tools
      ansible.builtin.include_role:
        name: gb10.cluster.node_base
        tasks_from: packages
      vars: {_preflight_plan: "{{ _maintenance_rebuild }}"}  # noqa: var-naming[no-role-prefix]
      when: _maintenance_rebuild.nodes[inventory_hostname].system_packages | length > 0

    # Only a node with the new Python can choose wheels for it, so one of the group downloads in the head's place.
    - name: Start building NCCL and installing the releases
      gb10.cluster._node:
        call: job.start
        name: "{{ item }}"
        spec: "{{ _maintenance_rebuild.nodes[inventory_hostname].jobs[item] }}"
        downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads(inventory_hostname, _maintenance_rebuild.downloader) }}"
      loop: "{{ _maintenance_rebuild.nodes[inventory_hostname].jobs | list }}"

    - name: Wait for the nodes
      ansible.builtin.include_role:
        name: gb10.cluster.node_base
        tasks_from: await_staging
      vars: {_preflight_plan: "{{ _maintenance_rebuild }}"}  # noqa: var-naming[no-role-prefix]

  rescue:
    - name: Stop here, since a release could not be built
      gb10.cluster._maintenance:
        step: judge_task
        settings: "{{ _preflight_inventory.settings }}"
        decided: "{{ _maintenance_decided }}"
        index: "{{ maintenance_index }}"
        results: "{{ lookup('gb10.cluster._by_host', 'ansible_failed_result') }}"
        failure: The release for the new Python or CUDA was not built.
      run_once: true  # noqa: run-once[task]

- name: Check the new releases
  ansible.builtin.import_tasks: judge.yml
  vars: {_gb10_phase: Gate, maintenance_requests: "{{ _maintenance_rebuild.requests }}"}
