---
- name: Read the nodes
  ansible.builtin.import_tasks: observe.yml

- name: Plan
  ansible.builtin.import_tasks: plan.yml
