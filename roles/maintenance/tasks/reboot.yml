---
- name: Wait for the ConnectX-7's firmware to be flashed
  gb10.cluster._node:
    call: maintain.wait
  vars: {_gb10_phase: Reboot}
  when: inventory_hostname in maintenance_group.nodes
  register: _maintenance_flashed
  ignore_errors: true  # the next task says what the failure means for the cluster
  ignore_unreachable: true

- name: Stop here if a flash has not ended
  gb10.cluster._maintenance:
    step: judge_task
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    results: "{{ lookup('gb10.cluster._by_host', '_maintenance_flashed') }}"
    failure: It was not rebooted.
  run_once: true  # noqa: run-once[task]

- name: See whether the packages ask for a reboot
  gb10.cluster._node:
    call: maintain.status
  when: inventory_hostname in maintenance_group.nodes
  register: _maintenance_updated

- name: Decide which nodes reboot
  gb10.cluster._maintenance:
    step: choose_reboots
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    standings: "{{ lookup('gb10.cluster._by_host', '_maintenance_updated') }}"
  run_once: true  # noqa: run-once[task]
  register: _maintenance_reboots

- name: Reboot after this run, which is on one of the nodes
  when: _maintenance_reboots.farewell | length > 0
  block:
    - name: Schedule the reboot
      gb10.cluster._node:
        call: maintain.schedule
        verb: reboot
      when: inventory_hostname in _maintenance_reboots.nodes

    - name: End the run, which is not finished
      ansible.builtin.fail:
        msg: "{{ _maintenance_reboots.farewell }}"
      run_once: true  # noqa: run-once[task]

- name: Reboot, and wait for a new boot
  when: _maintenance_reboots.nodes | length > 0
  block:
    - name: Keep the lock meanwhile
      gb10.cluster._node:
        call: maintain.keep_lock
        seconds: "{{ _maintenance_decided.reboot_timeout + 300 }}"

    - name: Reboot
      ansible.builtin.reboot:
        reboot_command: systemctl reboot
        reboot_timeout: "{{ _maintenance_decided.reboot_timeout }}"
        connect_timeout: 5
      when: inventory_hostname in _maintenance_reboots.nodes
      register: _maintenance_rebooted
      ignore_errors: true  # the next task says what the failure means for the cluster
      ignore_unreachable: true

    - name: Stop here if a node has not come back
      gb10.cluster._maintenance:
        step: judge_task
        settings: "{{ _preflight_inventory.settings }}"
        decided: "{{ _maintenance_decided }}"
        index: "{{ maintenance_index }}"
        results: "{{ lookup('gb10.cluster._by_host', '_maintenance_rebooted') }}"
        failure: It has not come back within spark_reboot_timeout.
      run_once: true  # noqa: run-once[task]

    - name: Take the lock again
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: lock
