---
- name: Remove the floating address, and the gateway from a node that is to have none
  gb10.cluster._node:
    call: teardown.remove_service
    service: "{{ item }}"
  loop: "{{ ['gb10-address', 'gb10-router', 'gb10-gateway'] | select('in', _preflight_plan.setup[inventory_hostname].removes) }}"

- name: Run the gateway
  ansible.builtin.include_tasks: change.yml
  when: _preflight_plan.setup[inventory_hostname].gateway is not none
