---
# This comes after the rollout, so that a new gateway has its routes before it can get the address.
- name: Write keepalived's settings and unit
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.address | default([]) }}"

- name: Have the nodes choose who gets the address
  when: not ansible_check_mode
  block:
    - name: Start keepalived
      ansible.builtin.systemd_service:
        name: gb10-address
        state: "{{ _preflight_plan.setup[inventory_hostname].starts['gb10-address'] }}"
        enabled: true
        daemon_reload: true
      when: "'gb10-address' in _preflight_plan.setup[inventory_hostname].starts"

    - name: See who gets the address
      gb10.cluster._node:
        call: gateway.address
        action: await_election
      register: _gateway_elected

    - name: Stop here unless that is exactly one node
      ansible.builtin.fail:
        msg: >-
          spark_api_address is on {{ gateway_holders | join(' and ') or 'no node of the inventory' }}, and has to be on one.
          The nodes must be on one network that passes multicast to 224.0.0.180, as must any firewall of yours, and a node
          that has left must be off. `gb10 logs --unit address` has keepalived's log.
      vars:
        gateway_holders: >-
          {{ lookup('gb10.cluster._by_host', '_gateway_elected') | dict2items | selectattr('value.is_here') | map(attribute='key') }}
      run_once: true  # noqa: run-once[task]
      when: gateway_holders | length != 1
