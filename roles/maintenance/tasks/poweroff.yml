---
- name: Check the inventory
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: inventory

- name: See that the run covers the cluster
  gb10.cluster._leaving:
    step: before_stop
  run_once: true  # noqa: run-once[task]

- name: Recall what was decided
  ansible.builtin.import_role:
    name: gb10.cluster.preflight
    tasks_from: recall
  vars: {preflight_needs: all}

- name: Ask first
  gb10.cluster._leaving:
    step: confirm_poweroff
    settings: "{{ _preflight_inventory.settings }}"
    caller: "{{ _gb10_caller | default('') }}"
  run_once: true  # noqa: run-once[task]

# The units stay enabled and no replica stays held, so the next boot serves. A node that does not answer stops no other.
- name: Drain and shut down, under the lock
  ignore_unreachable: true
  vars: {_gb10_phase: Stop}
  when: not ansible_check_mode and inventory_hostname not in _preflight_inventory.lent
  block:
    - name: Keep other runs out
      gb10.cluster._lock:
        action: take
        settings: "{{ _preflight_inventory.settings }}"

    - name: Let the requests in flight finish, and close the gateway
      gb10.cluster._node:
        call: maintain.close_gateway
        timeout: "{{ _preflight_inventory.drain_timeout }}"
      when: ansible_play_hosts | length == ansible_play_hosts_all | length

    - name: Leave all nodes on if one has refused
      ansible.builtin.fail:
        msg: Another node has refused, so nothing was powered off.
      when: ansible_play_hosts | length < ansible_play_hosts_all | length

    - name: Schedule the power-off, for when this run has ended
      gb10.cluster._node:
        call: maintain.schedule
        verb: poweroff
      register: _maintenance_scheduled

  always:
    - name: Unlock
      ansible.builtin.import_role:
        name: gb10.cluster.node_base
        tasks_from: unlock

- name: Say which nodes power off
  gb10.cluster._leaving:
    step: powering_off
    settings: "{{ _preflight_inventory.settings }}"
    scheduled: "{{ lookup('gb10.cluster._by_host', '_maintenance_scheduled') }}"
  run_once: true  # noqa: run-once[task]
