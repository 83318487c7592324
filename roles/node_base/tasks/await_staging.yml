---
- name: Let the staging jobs finish, if there are any
  ansible.builtin.include_tasks: "{{ _node_base_tasks }}.yml"
  loop: [share, wait]
  loop_control: {loop_var: _node_base_tasks}
  when: _preflight_plan.stages
