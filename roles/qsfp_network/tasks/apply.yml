---
- name: Change the fabric
  ansible.builtin.include_tasks: transaction.yml
  vars:
    qsfp_network_change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"
  when: _preflight_plan.fabric_timing[inventory_hostname] | default('') in ['now', 'after_stop']

- name: Lend the new addresses while the model serves
  gb10.cluster._node:
    call: fabric.lend
    change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"
  when: _preflight_plan.fabric_timing[inventory_hostname] | default('') == 'at_restart'
