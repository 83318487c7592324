---
- name: Check the inventory, and recall what was decided
  ansible.builtin.import_tasks: begin.yml

- name: Read the nodes
  ansible.builtin.import_tasks: read.yml
