---
- name: Move the weights' store
  ansible.builtin.include_tasks: store.yml
  when: _preflight_plan.nodes[inventory_hostname].store_move is not none
