---
- name: Make the lent addresses permanent
  ansible.builtin.import_tasks: transaction.yml
  vars:
    qsfp_network_change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"
  when: _preflight_plan.fabric_timing[inventory_hostname] | default('') == 'at_restart'

- name: Prove the fabric again
  ansible.builtin.import_tasks: ping.yml
