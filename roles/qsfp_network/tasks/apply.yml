---
- name: Change the fabric
  ansible.builtin.include_tasks: transaction.yml
  vars:
    qsfp_network_change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"
  when: _preflight_plan.fabric_timing[inventory_hostname] | default('') in ['now', 'after_stop']

- name: Lend the new addresses while the model serves
  gb10.cluster._fabric:
    action: lend
    change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"
  when: _preflight_plan.fabric_timing[inventory_hostname] | default('') == 'at_restart'

- name: Send a full-size packet over every path
  gb10.cluster._fabric:
    action: ping
    paths: "{{ _preflight_plan.nodes[inventory_hostname].paths }}"
  when: not (ansible_check_mode and _preflight_plan.changes_fabric)
