---
- name: Read the nodes
  ansible.builtin.import_tasks: observe.yml

- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Leave out the nodes that are lent
  ansible.builtin.include_tasks: leave_out.yml
  when: not _preflight_inventory.is_whole
